"""Specs that are edited badly, or renamed, while their campaign runs."""

import pytest

from benchmarks.servers import CALLER, OPERATOR
from quietarm import errors
from tests.service.helpers import bearer, play, spec, wait_for

OLD, NEW, OWN_OPERATOR = "the-old-callers-token", "the-new-callers-token", "its-own-operators-token"
DECIDE = "/campaigns/a/decide"
OWN = 'service.operator_token_file = "operator.token"\n'
BEFORE = OWN + 'service.caller_token_file = "old.token"\n'
AFTER = OWN + 'service.caller_token_file = "new.token"\nservice.public_status = false\n'


@pytest.fixture
def edit(serving_folder, tmp_path):
    """Make an edit that is refused. Gives the tokens that decide, and if the status is public."""

    def edited(text):
        (tmp_path / "a.toml").write_text(text)
        wait_for(lambda: service.operator.campaigns()[0]["problem"])
        admitted = {
            token
            for token in (OLD, NEW, OWN_OPERATOR, CALLER, OPERATOR)
            if service.http.post("/campaigns/a/decide", headers=bearer(token)).is_success
        }
        assert service.http.post("/campaigns/a/decide").status_code == 401
        public = service.http.get("/campaigns/a/status").is_success
        assert bool(service.http.get("/campaigns").json()["campaigns"]) == public
        return admitted - {OPERATOR} if OPERATOR in admitted else None, public

    for name, token in {"old": OLD, "new": NEW, "operator": OWN_OPERATOR}.items():
        (tmp_path / f"{name}.token").write_text(token)
    edited.service = service = serving_folder({"a": spec(BEFORE)})
    return edited


@pytest.mark.parametrize("fault", ["deadline = 5", "horzon = 5", 'service.max_batch = "ten"'])
def test_a_refused_edit_still_changes_access(edit, fault):
    assert edit(spec(AFTER + fault)) == ({NEW, OWN_OPERATOR}, False)


def test_tokens_that_a_refused_edit_takes_out_stop_working(edit):
    assert edit(spec("deadline = 5")) == ({CALLER}, True)


def test_a_misspelt_key_lets_no_one_else_in(edit):
    assert edit(spec(BEFORE.replace("caller_token_file", "caler_file"))) == ({OWN_OPERATOR}, True)


def test_files_of_tokens_are_read_again_if_the_spec_is_not_toml(edit, tmp_path):
    (tmp_path / "old.token").write_text(NEW)
    assert edit("job = ") == ({NEW, OWN_OPERATOR}, True)


@pytest.mark.parametrize(
    ("file", "content", "left"),
    [
        ("old", "", {OWN_OPERATOR}),
        ("old", "short", {OWN_OPERATOR}),
        ("operator", "", {OLD}),
        ("old", OWN_OPERATOR, set()),
    ],
)
def test_tokens_that_cannot_be_used_admit_no_one(edit, tmp_path, file, content, left):
    (tmp_path / f"{file}.token").write_text(content)
    assert edit(spec(BEFORE + "\n")) == (left, True)


@pytest.mark.parametrize(("store", "next_id"), [("spring.db", 6), ("summer.db", 1)])
def test_a_renamed_spec_must_say_which_store_it_means(serving_folder, tmp_path, store, next_id):
    service = serving_folder({"spring": spec()})
    play(service.caller.campaign("spring"), 5)
    (tmp_path / "spring.toml").rename(tmp_path / "summer.toml")
    wait_for(lambda: [each["name"] for each in service.operator.campaigns()] == ["summer"])
    assert 'store = "spring.db"' in service.operator.campaigns()[0]["problem"]
    service.stop()
    service = serving_folder()
    with pytest.raises(errors.StoreError):
        service.caller.campaign("summer").decide()
    assert not (tmp_path / "summer.db").exists()
    (tmp_path / "summer.toml").write_text(spec(f'store = "{store}"'))
    wait_for(lambda: not service.operator.campaigns()[0]["problem"])
    assert service.caller.campaign("summer").decide().id == next_id


@pytest.mark.parametrize(
    "text", [spec(), 'job = "contextual"\narms = ["x", 7]\nfeatures = { age = [18, 90] }']
)
def test_a_spec_that_is_served_alone_is_checked_too(serving_folder, tmp_path, command, text):
    serving_folder({"spring": text}).stop()
    renamed = (tmp_path / "spring.toml").rename(tmp_path / "summer.toml")
    # The port is taken, so that the command ends even if the check lets it through.
    port = serving_folder().url.rpartition(":")[2]
    code, _, error = command("serve", renamed, "--port", port)
    assert code == 2 and 'store = "spring.db"' in error


def test_other_new_campaigns_start_beside_a_store_with_no_spec(serving_folder, tmp_path, caplog):
    serving_folder({"old": spec(), "moved": spec('horizon = 900\nstore = "kept.db"')}).stop()
    (tmp_path / "old.toml").unlink()
    (tmp_path / "notes.db").write_text("not a store")
    service = serving_folder({"other": spec("horizon = 900")})
    assert service.caller.campaign("other").decide().id == 1
    assert "Stores with no spec: old.db." in caplog.text
    assert service.operator.add_campaign("again", spec()).decide().id == 1


@pytest.mark.parametrize("text", [spec(AFTER + "deadline = 5"), spec(AFTER + "horzon = 5")])
def test_a_refused_edit_is_shown_and_outlasts_a_restart(edit, serving_folder, tmp_path, text):
    edit.service.operator.campaign("a").decide()
    edit(text)
    edit.service.stop()
    http = serving_folder().http
    admitted = [x for x in (OLD, NEW, CALLER) if http.post(DECIDE, headers=bearer(x)).is_success]
    assert admitted == [NEW] and http.get("/campaigns/a/").status_code == 401
    assert http.get("/campaigns/a/status", headers=bearer(NEW)).json()["progress"]["decisions"] == 5
    cause = text.split()[-3]
    assert cause in http.get("/campaigns/a/operator", headers=bearer(OPERATOR)).text
    page = http.get("/campaigns/a/", headers=bearer(NEW)).text
    assert "settings was refused" in page and f"{cause} is" not in page
    (tmp_path / "a.toml").write_text(spec())
    wait_for(lambda: "was refused" not in http.get("/campaigns/a/", headers=bearer(OPERATOR)).text)
    assert not list(tmp_path.glob(".*"))


def test_a_restart_lets_no_one_in_whom_a_refused_edit_shut_out(edit, serving_folder):
    edit(spec(BEFORE.replace("caller_token_file", "caler_file")))
    edit.service.stop()
    http, tokens = serving_folder().http, (OLD, CALLER, OWN_OPERATOR)
    assert [http.post(DECIDE, headers=bearer(x)).status_code for x in tokens] == [401, 401, 200]


@pytest.mark.parametrize("change", ["a.toml", "a.db"])
def test_earlier_settings_are_not_used_on_a_guess(edit, serving_folder, tmp_path, change):
    edit(spec("horzon = 5"))
    edit.service.stop()
    if change == "a.toml":
        (tmp_path / change).write_text(spec('horzon = 5\nstore = "moved.db"'))
    else:
        (tmp_path / change).unlink()
    assert "cannot start" in serving_folder().operator.campaigns()[0]["problem"]


def test_a_campaign_that_cannot_start_is_named_only_if_it_is_public(serving_folder):
    lost = 'store = "no/such/folder.db"\n'
    specs = {
        "overt": spec(lost),
        "secret1": spec(lost + "service.public_status = false"),
        "secret2": spec("public_status = false"),
        "secret3": "job =",
    }
    service = serving_folder(specs)
    for path in ("/", "/campaigns", "/metrics"):
        assert "overt" in (text := service.http.get(path).text) and "secret" not in text
    assert [each["name"] for each in service.caller.campaigns()] == ["overt", "secret1"]
    assert len(service.operator.campaigns()) == 4
