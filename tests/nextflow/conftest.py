import pytest

from nextflow.engine import Nextflow


@pytest.fixture(scope="session")
def nextflow():
    return Nextflow()
