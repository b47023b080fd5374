"use strict";
const part = (name) => document.getElementById(name);
const classes = JSON.parse(part("slider-data").textContent);
const [chooser, slider] = [part("slider-class"), part("slider")];

// The lowest threshold flags every row, so the first counts are the totals.
function outcome({ found, raised }, stop) {
  const [tp, fp] = [found[stop], raised[stop]];
  const [fn, tn] = [found[0] - tp, raised[0] - fp];
  return {
    counts: { tp, fp, fn, tn },
    rates: { precision: tp / (tp + fp), recall: tp / (tp + fn), f1: (2 * tp) / (2 * tp + fp + fn) },
  };
}

const across = (stop) => (100 * stop) / Math.max(slider.max, 1);

function showStop() {
  const [chosen, stop] = [classes[chooser.selectedIndex], slider.valueAsNumber];
  const { counts, rates } = outcome(chosen, stop);
  for (const [name, count] of Object.entries(counts)) {
    const digits = count < 100 ? { maximumSignificantDigits: 3 } : { maximumFractionDigits: 0 };
    part(`slider-${name}`).value = count.toLocaleString("en", digits);
  }
  for (const [name, rate] of Object.entries(rates)) part(`slider-${name}`).value = rate.toFixed(3);
  part("slider-threshold").value = slider.ariaValueText = chosen.thresholds[stop];
  for (const end of ["x1", "x2"]) part("line-cursor").setAttribute(end, across(stop));
}

function showClass() {
  const chosen = classes[chooser.selectedIndex];
  slider.max = chosen.thresholds.length - 1;
  slider.value = chosen.start;
  for (const name of ["precision", "recall"]) {
    const point = (_, stop) => `${across(stop)},${100 - 100 * outcome(chosen, stop).rates[name]}`;
    part(`line-${name}`).setAttribute("points", chosen.thresholds.map(point).join(" "));
  }
  showStop();
}

chooser.append(...classes.map(({ name }) => new Option(name)));
chooser.addEventListener("change", showClass);
slider.addEventListener("input", showStop);
showClass();
