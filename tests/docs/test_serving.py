"""The serving page's app and command, run as written."""

import re
import shlex
import socket
import subprocess
import sys
from pathlib import Path

import httpx
import numpy as np
import pandas as pd
import pytest

import steelyard as sy

PAGE = (Path(__file__).parents[2] / "docs" / "serving.md").read_text("utf-8")


@pytest.mark.filterwarnings("ignore::steelyard.runtime.errors.Note")
def test_preforked_workers_answer_as_the_model_does(tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "amount": rng.exponential(500, 300).round(2),
            "country": rng.choice(["DE", "FR", "CN"], 300),
            "at": pd.date_range("2024-01-01", periods=300, freq="7h", tz="Europe/Berlin"),
        }
    )
    labels = np.where((frame.amount > 600) & (frame.country != "DE"), "fraud", "fine")
    model = sy.AutoClassifier(n_estimators=6).fit(frame, labels)
    model.save(tmp_path / "payments.model")
    rows = frame.assign(at=frame["at"].map(pd.Timestamp.isoformat)).to_dict("records")
    expected = model.decide(frame)

    blocks = re.findall(r"^```\w+\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE)
    (tmp_path / "app.py").write_text(blocks[1] + f"model.predict({rows[0]!r})\n")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = shlex.split(blocks[2].replace("127.0.0.1:8000", f"fd://{listener.fileno()}"))
        server = subprocess.Popen(
            [sys.executable, "-m", *command, "--no-control-socket"],
            cwd=tmp_path,
            pass_fds=[listener.fileno()],
        )
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/predict"
    try:
        with httpx.Client(timeout=120, trust_env=False) as client:
            answers = client.post(url, json=rows).json()
            assert answers["labels"] == expected.labels.tolist()
            np.testing.assert_allclose(answers["confidence"], expected.confidence, rtol=1e-12)
            assert client.post(url, json=rows[5]).json()["labels"] == [expected.labels[5]]
            styled = client.post(url, json=rows[0] | {"amount": "1,234.50"}).json()
            assert styled == client.post(url, json=rows[0] | {"amount": 1234.5}).json()
            for bad in ({"country": "DE"}, rows[0] | {"amount": "much"}, rows[0] | {"amount": {}}):
                refusal = client.post(url, json=bad)
                assert refusal.status_code == 422
                assert "'amount'" in refusal.json()["detail"]
    finally:
        server.terminate()
        server.wait(60)
