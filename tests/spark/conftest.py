import pytest


@pytest.fixture(scope="package")
def spark():
    """One session for all these tests. A task may fail once, as it may on a cluster."""
    from steelyard.spark.session import start_session

    session = start_session(
        "local[2,2]",
        {
            "spark.sql.shuffle.partitions": "2",
            "spark.sql.execution.arrow.maxRecordsPerBatch": "500",
            # The data is tiny, so compiling would take longer than it saves.
            "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
        },
    )
    yield session
    session.stop()
