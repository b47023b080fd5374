"""A standalone Spark master and two workers, as processes on this machine's loopback."""

import os
import socket
import tempfile
import threading
import time
from collections import Counter
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil
import pyspark

from steelyard.spark.session import start_session

HOST = "127.0.0.1"
HEAP_MEGABYTES = 512


def _free_port():
    with socket.create_server((HOST, 0)) as server:
        return server.getsockname()[1]


def kill(process):
    """The process and all that it started, with no time to tidy up."""
    with suppress(psutil.NoSuchProcess):
        for member in [process, *process.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                member.kill()


@contextmanager
def _daemon(kind, arguments, folder, ready):
    launcher = Path(pyspark.__file__).parent / "bin" / "spark-class"
    settings = {
        "SPARK_HOME": str(launcher.parents[1]),
        "SPARK_LOCAL_IP": HOST,
        "SPARK_LOCAL_DIRS": folder,
        "SPARK_DAEMON_MEMORY": "256m",
        "SPARK_DAEMON_JAVA_OPTS": "-Dspark.master.rest.enabled=false -XX:TieredStopAtLevel=1",
    }
    with tempfile.NamedTemporaryFile("w", dir=folder) as log:
        name = f"org.apache.spark.deploy.{kind.lower()}.{kind}"
        command = [launcher, name, "--host", HOST, "--webui-port", str(_free_port()), *arguments]
        process = psutil.Popen(command, env=os.environ | settings, stdout=log, stderr=log)
        try:
            deadline = time.monotonic() + 180
            while ready not in (said := Path(log.name).read_text()):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"The {kind} did not start:\n{said}")
                time.sleep(0.2)
            yield process
        finally:
            kill(process)
            process.wait()


@contextmanager
def standalone():
    """A session on the cluster, and the workers' processes."""
    with ExitStack() as stack:
        folder, port = stack.enter_context(tempfile.TemporaryDirectory()), _free_port()
        master = f"spark://{HOST}:{port}"
        stack.enter_context(_daemon("Master", ["--port", str(port)], folder, "New state: ALIVE"))
        arguments = ["--cores", "1", "--memory", "1g", "--work-dir", folder, master]
        workers = [
            stack.enter_context(_daemon("Worker", arguments, folder, "Successfully registered"))
            for _ in range(2)
        ]
        settings = {
            "spark.driver.memory": f"{HEAP_MEGABYTES}m",
            "spark.executor.memory": f"{HEAP_MEGABYTES}m",
            "spark.cores.max": "2",
            "spark.scheduler.minRegisteredResourcesRatio": "1",
            "spark.sql.shuffle.partitions": "4",
        }
        session = start_session(master, settings)
        stack.callback(session.stop)
        yield session, workers


@contextmanager
def memory_limit(megabytes):
    """Kill any process of ours that holds more, as a container would. Yields the peaks by name."""
    peaks, done, own = Counter(), threading.Event(), psutil.Process()

    def watch():
        while not done.wait(0.1):
            for process in [own, *own.children(recursive=True)]:
                with suppress(psutil.Error):
                    held = process.memory_info().rss / 1e6
                    name = "driver" if process == own else process.name().rstrip("0123456789.")
                    peaks[name] = max(peaks[name], held)
                    if held > megabytes and process != own:
                        process.kill()

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield peaks
    finally:
        done.set()
        watcher.join()
