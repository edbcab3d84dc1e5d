"""Publishing to S3 and reading from it: on SeaweedFS, and on a mock that has faults."""

import os
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pytest
import tensordb
from doors import TOOL, environment
from servers import Server, seaweedfs

KEY, SECRET = "the-key-id", "the/secret+key"
A = np.random.default_rng(3).integers(0, 1 << 62, (2500, 1000))  # three parts


@pytest.fixture(autouse=True)
def aws(monkeypatch, tmp_path):
    """Sets the variables, with nothing of the user's own."""

    def choose(**variables):
        for name, value in variables.items():
            monkeypatch.setenv(f"AWS_{name}", value)

    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / ".aws").mkdir()
    return choose


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    with tensordb.open(tmp_path_factory.mktemp("source") / "x.tdb") as db:
        db["a"] = A
        yield db


@pytest.fixture(scope="module")
def endpoint(tmp_path_factory):
    program = shutil.which("weed", path=f"{sys.prefix}/seaweedfs/bin:{os.environ['PATH']}")
    if not program:
        pytest.skip("SeaweedFS is not installed; ./dev test installs it if there is micromamba")
    with seaweedfs(program, tmp_path_factory.mktemp("weed"), KEY, SECRET) as url:
        yield url


@pytest.fixture
def mock(aws, tmp_path):
    (tmp_path / "bucket").mkdir()
    with Server(tmp_path) as server:
        aws(ENDPOINT_URL=server.url, ACCESS_KEY_ID=KEY, SECRET_ACCESS_KEY=SECRET)
        yield server


def tool(*arguments):
    done = subprocess.run(
        [TOOL, *arguments], env=environment(), capture_output=True, text=True, check=False
    )
    assert KEY not in done.stderr and SECRET not in done.stderr
    return done.stdout + done.stderr


@pytest.mark.plain_only
def test_on_seaweedfs(endpoint, aws, source, monkeypatch):
    url = "s3://private/a b/é+%41=&?.tdb"
    aws(ENDPOINT_URL=endpoint, ACCESS_KEY_ID=KEY, SECRET_ACCESS_KEY=SECRET)
    assert tool("backup", source.path, url, "--sealed") == ""
    source.backup("s3://public/x.tdb", sealed=True)
    with tensordb.open(url, "r") as db:
        np.testing.assert_array_equal(db["a"], A)
        assert SECRET.encode() not in pickle.dumps([db, db["a"] + 1]) + repr(db).encode()
    assert tool("verify", url) == "ok\n"
    assert "never replaces" in tool("backup", source.path, url, "--sealed")
    assert "no such object" in tool("ls", "s3://private/absent.tdb")

    aws(SECRET_ACCESS_KEY="wrong")
    assert "access is denied (HTTP 403, SignatureDoesNotMatch)" in tool("ls", url)
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    assert "no AWS credentials were found" in tool("ls", url)
    assert "access is denied" in tool("backup", source.path, "s3://public/y.tdb", "--sealed")
    assert int(tool("query", "s3://public/x.tdb", "a[-1, -1]")) == A[-1, -1]


def completes(request):
    return request.command == "POST" and "uploadId" in request.query


def test_parts_are_sent_again_and_a_lost_last_reply_is_no_failure(mock, source, tmp_path):
    failed = set()

    def fault(request):
        if request.path in failed:
            return False
        failed.add(request.path)
        if completes(request):
            return request.upload(replies=False) or True
        return request.reply(503, b"<Error><Code>SlowDown</Code></Error>") or True

    mock.fault = fault
    source.backup("s3://bucket/x.tdb", sealed=True)
    assert sum(method == "PUT" for method, _, _ in mock.requests) == 6
    np.testing.assert_array_equal(tensordb.open(tmp_path / "bucket" / "x.tdb")["a"], A)


@pytest.mark.parametrize("step", ["part", "end", "end after 200", "canceled"])
def test_a_failure_leaves_nothing(mock, source, tmp_path, step):
    def fault(request):
        if request.query.get("partNumber") == "2" if step == "part" else completes(request):
            code = 200 if step == "end after 200" else 400
            return request.reply(code, b"<Error><Code>Broken</Code></Error>") or True
        return False

    def progress(*report):
        if step == "canceled" and mock.parts:
            raise tensordb.Error("Broken")

    mock.fault, mock.delay = fault, 0.15 * (step == "canceled")
    with pytest.raises(tensordb.Error, match="Broken"):
        tensordb.open(source.path, progress=progress).backup("s3://bucket/x.tdb", sealed=True)
    assert mock.parts is None and not any((tmp_path / "bucket").iterdir())


def test_an_object_that_appears_meanwhile_is_kept(mock, source, tmp_path):
    mock.fault = lambda request: completes(request) and not request.file.write_text("theirs")
    with pytest.raises(tensordb.ExistsError):
        source.backup("s3://bucket/x.tdb", sealed=True)
    assert (tmp_path / "bucket" / "x.tdb").read_text() == "theirs" and mock.parts is None


def test_only_a_sealed_copy_goes_to_a_bucket(mock, source):
    assert "sealed" in tool("backup", source.path, "s3://bucket/x.tdb")
    assert "only an s3://" in tool("backup", source.path, f"{mock.url}/x.tdb", "--sealed")
    assert not mock.requests


def test_credentials_go_to_the_endpoint_alone(mock, aws, tmp_path):
    aws(SESSION_TOKEN="the-token")
    with Server(tmp_path) as other:
        echo = f"<Error><Code>Moved</Code><Message>{KEY}</Message></Error>".encode()
        mock.fault = lambda r: r.reply(307, echo, Location=f"{other.url}/bucket/x.tdb") or True
        assert "HTTP 307, Moved" in tool("ls", "s3://bucket/x.tdb")
        assert mock.requests[0][2]["x-amz-security-token"] == "the-token" and not other.requests
        tool("ls", f"{other.url}/bucket/x.tdb")
        assert set(other.requests[0][2]) == {"Host", "Accept", "Range", "User-Agent"}


def test_a_bucket_is_followed_to_its_region(mock, source):
    def fault(request):
        if "/eu-north-1/s3/" not in request.headers["Authorization"]:
            return request.reply(400, x_amz_bucket_region="eu-north-1") or True
        return False

    mock.fault = fault
    source.backup("s3://bucket/x.tdb", sealed=True)
    assert tensordb.open("s3://bucket/x.tdb")["a"][7, 7] == A[7, 7]


@pytest.mark.parametrize(
    "endpoint_lines",
    [
        "endpoint_url = {}",
        "s3 =\n  addressing_style = path\n  endpoint_url = {}/",
        "services = my\n[services my]\nec2 =\n  endpoint_url = wrong\ns3 =\n  endpoint_url = {}",
    ],
)
def test_a_profile_in_the_usual_files(aws, tmp_path, endpoint_lines):
    with Server(tmp_path) as server:
        (tmp_path / ".aws" / "credentials").write_text(
            "[default]\naws_access_key_id = other\naws_secret_access_key = other\n# mine\r\n"
            f"[lab]\r\nAWS_ACCESS_KEY_ID={KEY}\r\naws_secret_access_key = {SECRET}\r\n"
        )
        lines = endpoint_lines.format(server.url)
        (tmp_path / ".aws" / "config").write_text(f"[profile lab]\nregion = far-1\n{lines}\n")
        aws(PROFILE="lab")
        assert "no such object" in tool("ls", "s3://bucket/x.tdb")
        _, path, headers = server.requests[0]
        assert path == "/bucket/x.tdb"
        assert f"={KEY}/" in headers["Authorization"] and "/far-1/s3/" in headers["Authorization"]


def test_a_home_that_is_closed_has_no_settings(mock, tmp_path):
    (tmp_path / ".aws").chmod(0)
    unprivileged = ["setpriv", "--bounding-set=-all"] if os.geteuid() == 0 else []
    command = [*unprivileged, TOOL, "ls", "s3://bucket/x.tdb"]
    done = subprocess.run(command, env=environment(), capture_output=True, text=True, check=False)
    (tmp_path / ".aws").chmod(0o700)
    assert "no such object" in done.stderr


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"PROFILE": "absent"}, "no profile 'absent'"),
        ({"SECRET_ACCESS_KEY": ""}, "lack the secret access key"),
        ({"REGION": "a/b"}, "not the name of an AWS region"),
        ({"SESSION_TOKEN": "a\nb"}, "line break"),
        ({"ENDPOINT_URL_S3": "127.0.0.1:9"}, "must be http"),
    ],
)
def test_bad_settings_are_named(mock, aws, variables, message):
    aws(**variables)
    assert message in tool("ls", "s3://bucket/x.tdb") and not mock.requests
