"use strict";
{
  const part = (name) => document.getElementById(name);
  const classes = JSON.parse(part("slider-data").textContent);
  const [chooser, slider] = [part("slider-class"), part("slider")];
  // All that is shown follows from this. A stop of null stands for the model's own predictions.
  let state = { place: 0, stop: null };

  // The lowest threshold flags every row, so the first counts are the totals.
  const outcome = ({ found, raised }, tp, fp) => {
    const [fn, tn] = [found[0] - tp, raised[0] - fp].map((count) => (count < 1e-9 ? 0 : count));
    return {
      counts: { tp, fn, fp, tn },
      rates: { precision: tp / (tp + fp), recall: tp / (tp + fn), f1: (2 * tp) / (2 * tp + fp + fn) },
    };
  };

  const written = (count) =>
    count.toLocaleString("en", Math.abs(count) < 100 ? { maximumSignificantDigits: 3 } : { maximumFractionDigits: 0 });

  const show = () => {
    const chosen = classes[state.place];
    const stop = state.stop ?? chosen.start;
    const at = (stop) => outcome(chosen, chosen.found[stop], chosen.raised[stop]);
    const isOwn = state.stop === null && !chosen.exact;
    const { counts, rates } = isOwn ? outcome(chosen, ...chosen.own) : at(stop);
    chooser.selectedIndex = state.place;
    slider.max = chosen.thresholds.length - 1;
    slider.value = stop;
    for (const [name, count] of Object.entries(counts)) part(`slider-${name}`).value = written(count);
    for (const [name, rate] of Object.entries(rates)) {
      part(`slider-${name}`).value = Number.isNaN(rate) ? "n/a" : rate.toFixed(3);
    }
    if (chosen.prices) {
      const costs = Object.values(counts).map((count, cell) => count * chosen.prices[cell]);
      part("slider-cost").value = written(costs.reduce((sum, cost) => sum + cost));
    }
    part("slider-threshold").value = isOwn ? "the model's own rule" : chosen.thresholds[stop];
    slider.setAttribute("aria-valuetext", part("slider-threshold").value);
    part("slider-inexact")?.toggleAttribute("hidden", chosen.exact);
    if (chosen.command) {
      const hint = "# Move the slider to get a steelyard retune command.";
      const threshold = chosen.thresholds[stop];
      const usable = !isOwn && threshold > 0 && threshold < 1;
      part("slider-command").textContent = usable ? chosen.command.join(threshold) : hint;
    }

    const across = (stop) => (100 * stop) / Math.max(slider.max, 1);
    for (const end of ["x1", "x2"]) {
      part("line-cursor").setAttribute(end, across(stop));
      part("line-own")?.setAttribute(end, across(chosen.start));
    }
    for (const name of ["precision", "recall"]) {
      const point = (_, stop) => `${across(stop)},${100 - 100 * (at(stop).rates[name] || 0)}`;
      part(`line-${name}`).setAttribute("points", chosen.thresholds.map(point).join(" "));
    }
  };

  const choose = (place, stop) => {
    state = { place, stop };
    show();
  };
  const remember = () => history.replaceState({ slider: state }, "");
  const restore = () => {
    // The file may have been written again since, with other classes or stops.
    const { place, stop } = history.state?.slider ?? state;
    if (stop < classes[place]?.thresholds.length) choose(place, stop);
    else choose(0, null);
  };

  chooser.append(...classes.map(({ name }) => new Option(name)));
  chooser.addEventListener("change", () => {
    choose(chooser.selectedIndex, null);
    remember();
  });
  part("slider-reset").addEventListener("click", () => {
    choose(state.place, null);
    remember();
  });
  slider.addEventListener("input", () => choose(state.place, slider.valueAsNumber));
  slider.addEventListener("change", remember);
  addEventListener("hashchange", remember);
  addEventListener("pageshow", restore);
  restore();
}
