import json
import socket
import subprocess
import sys

import pytest
import urllib3

from tests.recipes.conftest import Wire

pytestmark = pytest.mark.slow

RECIPE = "SQS FIFO messages"
MOTO = """
import logging, sys
from moto.moto_server.werkzeug_app import create_backend_app
from werkzeug.serving import make_server
logging.disable(logging.INFO)
make_server("127.0.0.1", 0, create_backend_app("sqs"), threaded=True, fd=int(sys.argv[1])).serve_forever()
"""
# Nothing may send boto3 looking for real credentials.
AWS = {
    "AWS_ACCESS_KEY_ID": "local",
    "AWS_SECRET_ACCESS_KEY": "local",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": "/dev/null",
    "AWS_SHARED_CREDENTIALS_FILE": "/dev/null",
}


class Queue:
    def __init__(self, moto_url, name):
        self._moto_url = moto_url
        self.url = self._call("CreateQueue", QueueName=name, Attributes={"FifoQueue": "true"})["QueueUrl"]

    @property
    def length(self):
        name = "ApproximateNumberOfMessages"
        return int(
            self._call("GetQueueAttributes", QueueUrl=self.url, AttributeNames=[name])["Attributes"][name]
        )

    def _call(self, action, **fields):
        headers = {"X-Amz-Target": f"AmazonSQS.{action}", "Content-Type": "application/x-amz-json-1.0"}
        with urllib3.PoolManager(timeout=60) as http:
            return http.request("POST", self._moto_url, body=json.dumps(fields), headers=headers).json()


@pytest.fixture(scope="module")
def moto_url():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, "-c", MOTO, str(listener.fileno())]
        with subprocess.Popen(command, pass_fds=[listener.fileno()]) as process:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
            process.kill()


@pytest.fixture
def queue(moto_url, ticket):
    return Queue(moto_url, f"{ticket}.fifo")


@pytest.fixture
def wire(moto_url, queue, agent):
    with Wire(moto_url, agent) as running:
        agent.env |= AWS | {"AWS_ENDPOINT_URL": running.url, "QUEUE_URL": queue.url}
        yield running


@pytest.mark.parametrize("moment", ["before delivery", "after delivery"])
def test_a_resend_inside_the_window_leaves_one_message(agent, queue, wire, moment):
    agent.follow(RECIPE, "ship('A1')")
    wire.kills = moment
    assert agent.run() == "killed"
    assert queue.length == (moment == "after delivery")

    assert agent.run() == {"result": None}

    assert (len(wire.sends), queue.length) == (2, 1)


def test_after_the_window_a_person_is_asked_and_nothing_is_resent(agent, queue, wire):
    # Less the margin, this leaves eight seconds in place of four minutes.
    agent.follow(RECIPE, "ship('A1')", {"idempotent_seconds=300": "idempotent_seconds=68"})
    wire.kills = "after delivery"
    assert agent.run() == "killed"

    agent.desk.wait_for("held")
    assert agent.run() == {"held": ["effect_unknown"]}
    agent.desk.resolve_and_resume("ship", "applied")

    assert agent.run() == {"result": None}
    assert (len(wire.sends), queue.length) == (1, 1)
