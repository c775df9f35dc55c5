"""Updates of rv32:// boards: real MicroPython and littlefs, with a watchdog, in virtual time."""

import hmac
import struct
from contextlib import ExitStack
from dataclasses import replace

import numpy as np
import pytest

import dotswarm
from benchmarks import update_cuts
from dotswarm._core.logs import read_logs
from dotswarm._core.requests import Request
from dotswarm._core.tasks import Listener
from dotswarm._fleet.fleet import session_of
from dotswarm._provision import layout, sensors
from dotswarm._provision.compiler import compile_module
from dotswarm._settings import update_keys
from dotswarm._simulation.rv32.board import Rv32Board
from dotswarm._updating import procedure
from dotswarm._updating.exchange import Exchange
from dotswarm_protocol import frames, messages, storing, updating
from rig import updates
from rig.rv32 import flashes_of

pytestmark = pytest.mark.slow

X = np.random.default_rng(0).integers(-128, 128, (40, 64))
OLD_DRIVER, NEW_DRIVER = b"def read():\n    return 1\n", b"def read():\n    return 1, 2\n"
FAULTY_DRIVER = b"def read():\n    raise OSError(19)\n"


@pytest.fixture
def connect(rv32, tmp_path):
    """Start boards with an older firmware that allows updates; with `driver`, they have sensors."""

    def start(options="", boards=1, driver=None):
        if driver:
            np.save(tmp_path / "signal.npy", np.zeros((16, boards)))
            options += f"&replay={tmp_path / 'signal.npy'}"
        fleet = stack.enter_context(dotswarm.connect(f"rv32://?boards={boards}&{options}"))
        for number in range(boards):
            updates.allow_updates(fleet, number, driver=driver)
        return fleet

    with ExitStack() as stack:
        yield start


def computes(fleet):
    with fleet.load(X, "uncoded") as A:
        return (A @ X[0] == X @ X[0]).all()


def runs_the_old_firmware(fleet):
    status = updates.prepared(fleet).exchange.status
    is_running = (status.phase, status.build) == (updating.RUNNING, updates.OLD_BUILD)
    return is_running and updates.holds(flashes_of(fleet)[0], updates.old_firmware())


def install(update):
    procedure.install(update, lambda text: None)


def small_update(fleet, number=0, driver=NEW_DRIVER):
    """Return an update that is quick to emulate: a driver, for a board that never loads it."""
    update = updates.prepared(fleet, number)
    return replace(update, files={sensors.FILE: driver}, build=None)


def log_of(fleet):
    (entries,) = read_logs(session_of(fleet)).values()
    return [(entry.cause, entry.text) for entry in entries]


def test_a_relay_and_a_board_beyond_it_are_updated(connect):
    fleet = connect("link=espnow&far=1&roles=relay,products", boards=2)
    for number, flash in flashes_of(fleet).items():
        install(small_update(fleet, number))
        assert flash.read_file(sensors.FILE) == NEW_DRIVER


def test_a_board_gets_the_new_firmware_over_a_lossy_link_and_keeps_its_shards(connect):
    fleet = connect("loss=0.1")
    assert computes(fleet)
    sent = fleet.traffic.shard_bytes_sent
    assert updates.prepared(fleet).is_needed
    updates.update(fleet)
    assert updates.holds(flashes_of(fleet)[0], layout.board_files(updates.ARCH, True))
    assert not updates.prepared(fleet).is_needed
    assert computes(fleet)
    assert fleet.traffic.shard_bytes_sent == sent
    assert log_of(fleet) == [("update", ""), ("power-on", "")]


def test_a_board_that_allows_updates_has_nearly_as_much_room(rv32):
    with dotswarm.connect("rv32://?boards=1") as fleet:
        room = fleet.boards[0].capacity
        updates.allow_updates(fleet, 0)
        assert fleet.boards[0].capacity > room - 1500


def test_shards_leave_room_for_a_second_firmware_on_every_chip(rv32):
    for arch in ("rv32imc", "xtensawin"):
        assert procedure.flash_needed(layout.update_files(arch)) < storing.UPDATE_SPARE_BYTES


def _broken(update, tmp_path, module, source):
    """Return an update in which one module is replaced by this source."""
    (tmp_path / "source.py").write_text(source)
    data = compile_module(tmp_path / "source.py", module, tmp_path, updates.ARCH).read_bytes()
    return replace(update, files=update.files | {module.replace(".py", ".mpy"): data})


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("1 / 0", "it stopped with ZeroDivisionError"),
        ("def main(launch): raise SystemExit(3)", "it stopped with SystemExit: 3"),
        ("import time\nwhile True: time.sleep(1)", "it hung, lost power or did not hear the host"),
    ],
    ids=["error", "exit", "hang"],
)
def test_a_firmware_that_does_not_start_is_rolled_back(connect, tmp_path, source, cause):
    fleet = connect()
    update = replace(updates.prepared(fleet), files={})  # Its first module is all that would run.
    with pytest.raises(
        dotswarm.BoardError, match=f"b0 went back to its old firmware, since {cause}"
    ):
        install(_broken(update, tmp_path, "dotswarm_node/board.py", source))
    assert runs_the_old_firmware(fleet)
    assert log_of(fleet)[0][1].startswith(f"an update was rolled back: {cause}")


def test_a_firmware_whose_role_crashes_at_boot_is_rolled_back(connect, tmp_path):
    fleet = connect()
    source = "class Encoder:\n def __init__(self, node): raise ValueError('\\x1b[2J' + 200 * 'é')"
    with pytest.raises(dotswarm.BoardError, match=r"went back.*ValueError: \\x1b\[2Jéé"):
        install(
            _broken(updates.prepared(fleet), tmp_path, "dotswarm_node/roles/encoder.py", source)
        )
    assert runs_the_old_firmware(fleet)
    assert computes(fleet)


def test_a_firmware_that_runs_but_never_hears_the_host_is_rolled_back(connect, monkeypatch):
    fleet, deliver = connect(), Rv32Board.deliver
    flash, backend = flashes_of(fleet)[0], session_of(fleet).backend

    def deaf_on_trial(board, frame):
        if not (
            flash.has_file(layout.STATE_FILE) and flash.read_file(layout.STATE_FILE) == b"trying"
        ):
            deliver(board, frame)

    monkeypatch.setattr(Rv32Board, "deliver", deaf_on_trial)
    with pytest.raises(dotswarm.BoardError, match=r"went back.*did not hear the host"):
        install(small_update(fleet))
    assert backend.now() > updating.PATIENCE_SECONDS
    assert runs_the_old_firmware(fleet)


def test_a_module_for_another_processor_is_rolled_back(connect):
    fleet = connect()
    foreign = layout.update_files("xtensawin")["lib/dotswarm_node/kernels/viper_pooling.mpy"]
    update = replace(updates.prepared(fleet), files={"dotswarm_node/board.mpy": foreign})
    with pytest.raises(dotswarm.BoardError, match=r"went back.*incompatible .mpy"):
        install(update)
    assert runs_the_old_firmware(fleet)


@pytest.mark.parametrize("change", [1, 1 << 8], ids=["version", "native version"])
def test_a_board_with_another_mpy_format_is_sent_to_flash(connect, monkeypatch, change):
    fleet, refresh = connect(), Exchange.refresh

    def of_another_micropython(self):
        self.status = replace(refresh(self), mpy=self.status.mpy ^ change)

    monkeypatch.setattr(Exchange, "refresh", of_another_micropython)
    with pytest.raises(procedure.UnfitError, match=r"b0 has MicroPython.*by USB, with --erase"):
        updates.prepared(fleet)


def test_a_board_full_of_shards_is_sent_nothing_until_a_load_has_made_room(connect):
    fleet = connect()
    shards = {f"dotswarm_shards/0/{number:024x}": bytes(340_000) for number in range(3)}
    flashes_of(fleet)[0].install(shards)  # As from before it allowed updates.
    updates.restart(fleet, 0)
    sent = fleet.traffic.bytes_sent
    with pytest.raises(dotswarm.BoardError, match=r"needs \d+ kB of its flash, and \d+ kB is free"):
        updates.update(fleet)
    assert fleet.traffic.bytes_sent - sent < 5000
    assert runs_the_old_firmware(fleet)
    assert computes(fleet)  # The message's remedy.
    update = updates.prepared(fleet)
    assert update.exchange.switch().free > procedure.flash_needed(update.files)


def test_a_board_that_dies_before_its_turn_is_not_said_to_go_back(connect):
    fleet = connect()
    update = small_update(fleet)
    fleet.faults.kill(0)
    with pytest.raises(dotswarm.BoardError, match=r"b0 did not answer.*was sent nothing"):
        install(update)


def test_a_write_that_fails_ends_the_update(connect, monkeypatch):
    fleet = connect()
    flashes_of(fleet)[0].install({"photos": bytes(1_350_000)})
    updates.restart(fleet, 0)
    monkeypatch.setattr(procedure, "flash_needed", lambda files: 0)
    with pytest.raises(dotswarm.BoardError, match="could not write to its flash"):
        updates.update(fleet)
    assert runs_the_old_firmware(fleet)


def test_a_driver_is_kept_only_if_it_starts_in_time_and_reads_its_sensor(connect):
    fleet = connect(driver=OLD_DRIVER)
    flash = flashes_of(fleet)[0]
    # The board keeps only the start of a cause, and this one is cut inside a character.
    wordy = "def read():\n    raise ValueError('x' + 70 * '°')\n".encode()
    with pytest.raises(dotswarm.BoardError, match=r"old driver.*its sensor \(ValueError: x°°"):
        updates.update(fleet, driver=wordy)
    assert log_of(fleet)[0][1].endswith("°\N{REPLACEMENT CHARACTER}")
    # A trial may take longer than this, but the watchdog of every later boot would not allow it.
    with pytest.raises(dotswarm.BoardError, match="old driver, since it hung"):
        updates.update(fleet, driver=b"import time\ntime.sleep(45)\n" + NEW_DRIVER)
    assert flash.read_file(sensors.FILE) == OLD_DRIVER
    updates.update(fleet, driver=NEW_DRIVER)
    assert flash.read_file(sensors.FILE) == NEW_DRIVER
    assert runs_the_old_firmware(fleet)
    assert updates.prepared(fleet).exchange.status.cause == ""


def test_a_sensor_that_was_already_faulty_does_not_hold_a_firmware_back(connect):
    fleet = connect(driver=FAULTY_DRIVER)
    install(replace(updates.prepared(fleet), files={}, build=updates.OLD_BUILD))
    assert updates.prepared(fleet).exchange.status.cause == ""


def test_an_update_that_another_host_left_on_trial_is_undone_first(connect):
    fleet = connect()
    left = small_update(fleet, driver=OLD_DRIVER)
    left.exchange.switch()
    left.exchange.send(left.files, lambda count: None)
    assert left.exchange.conclude(updating.TRY).phase == updating.ON_TRIAL
    install(small_update(fleet))
    assert flashes_of(fleet)[0].read_file(sensors.FILE) == NEW_DRIVER


def tag(key, kind, data):
    return hmac.digest(key, bytes([kind]) + data, "sha256")[:16]


def status_of(exchange, kind, tail, **fields):
    """Send a request under the fleet's key, and return the status of its REPLY."""
    request = Request(kind, tail, tuple(range(1, 13)), **fields)
    exchange.ask(request)
    return request.status


def test_no_key_but_its_own_restarts_a_board_or_writes_to_it(connect):
    fleet = connect(boards=2)
    exchange, flash = updates.prepared(fleet).exchange, flashes_of(fleet)[0]
    fleets_key = bytes.fromhex(session_of(fleet).backend._key)
    wrong_keys = fleets_key, updates.key_of(1), b""

    before, boot = flash.bytes[:], exchange.board.boot
    for key in wrong_keys:
        status_of(exchange, updating.UPDATE, tag(key, updating.UPDATE, exchange.status.nonce))
    step = {"step": 0, "action": updating.CREATE}
    assert status_of(exchange, updating.UPDATE_STEP, bytes(20), **step) == messages.UNSUPPORTED
    assert (flash.bytes[:], exchange.board.boot) == (before, boot)

    signed = exchange.switch().nonce + bytes([updating.CREATE]) + b"x.py"
    before = flash.bytes[:]
    for key in wrong_keys:
        tail = tag(key, updating.UPDATE_STEP, signed) + b"x.py"
        assert status_of(exchange, updating.UPDATE_STEP, tail, **step) == messages.DAMAGED
    right = tag(updates.key_of(0), updating.UPDATE_STEP, signed) + b"x.py"
    for at in range(len(right)):
        tail = right[:at] + bytes([right[at] ^ 1]) + right[at + 1 :]
        assert status_of(exchange, updating.UPDATE_STEP, tail, **step) == messages.DAMAGED
    for tail, action in ((right, updating.TRY), (right[:-1], 0), (right + b"c", 0), (b"", 0)):
        fields = {"step": 0, "action": action}
        assert status_of(exchange, updating.UPDATE_STEP, tail, **fields) == messages.DAMAGED
    assert flash.bytes[:] == before
    assert status_of(exchange, updating.UPDATE_STEP, right, **step) == messages.OK
    assert flash.has_file(f"{updating.FOLDER}/new/x.py")


def test_only_new_signed_steps_hold_the_rollback_off(connect):
    fleet = connect()
    exchange = updates.prepared(fleet).exchange
    signed = exchange.switch().nonce + bytes([updating.CREATE]) + b"x.py"
    tail = tag(updates.key_of(0), updating.UPDATE_STEP, signed) + b"x.py"
    fleet.rest(50)
    for _ in range(3):  # The first of each round counts once, and the second never.
        for step, status in enumerate((messages.OK, messages.DAMAGED)):
            fields = {"step": step, "action": updating.CREATE}
            assert status_of(exchange, updating.UPDATE_STEP, tail, **fields) == status
        assert exchange.refresh().phase == updating.RECEIVING
        fleet.rest(42)
    assert runs_the_old_firmware(fleet)


def test_the_host_does_not_believe_a_status_under_another_key(connect):
    fleet = connect()
    update_keys.remember("0", update_keys.UpdateKey("b0", "", updates.key_of(1).hex()))
    with pytest.raises(procedure.UnfitError, match="b0 has another update key than this computer"):
        updates.prepared(fleet)
    update_keys.remember(
        "of another fleet", update_keys.UpdateKey("b0", "", updates.key_of(0).hex())
    )
    assert updates.prepared(fleet).is_needed


def test_an_old_status_that_is_sent_again_does_not_pass_for_success(connect, monkeypatch):
    fleet = connect()
    update = replace(updates.prepared(fleet), files={}, build=b"the new!")
    old = update.exchange.status
    answers = {updating.TRY: replace(old, phase=updating.ON_TRIAL, build=update.build)}
    monkeypatch.setattr(Exchange, "conclude", lambda self, action: answers.get(action, old))
    with pytest.raises(dotswarm.BoardError, match="b0 passed its trial, but does not report"):
        install(update)


class Recorder(Listener):
    def __init__(self):
        self.requests = []

    def sent(self, frame):
        kind, *_, body = frames.parse(memoryview(frame))
        if kind == updating.UPDATE and len(body) > 4:
            self.requests.append((updating.UPDATE, bytes(body[4:]), {}))
        elif kind == updating.UPDATE_STEP:
            _, step, action = struct.unpack_from("<IIB", body)
            fields = {"step": step, "action": action}
            self.requests.append((updating.UPDATE_STEP, bytes(body[9:]), fields))


def test_a_recorded_update_is_refused_in_every_later_boot_and_phase(connect):
    fleet, recorder = connect(), Recorder()
    with session_of(fleet).listening(recorder):
        install(small_update(fleet))
    flash = flashes_of(fleet)[0]
    update = small_update(fleet, driver=OLD_DRIVER)
    exchange = update.exchange

    def replay():
        nonce, before = exchange.refresh().nonce, flash.bytes[:]
        for kind, tail, fields in recorder.requests:
            if not fields.get("step"):  # Later steps get no answer, as the first is not taken.
                status_of(exchange, kind, tail, **fields)
        assert (exchange.refresh().nonce, flash.bytes[:]) == (nonce, before)

    assert {fields.get("action") for *_, fields in recorder.requests} == {None, 0, 1, 2, 3}
    replay()
    exchange.switch()
    replay()
    exchange.send(update.files, lambda count: None)
    exchange.conclude(updating.TRY)
    replay()
    updates.restart(fleet, 0)  # This rolls it back.
    replay()
    assert exchange.status.cause
    assert flash.read_file(sensors.FILE) == NEW_DRIVER


def test_a_sample_of_power_cuts_and_host_deaths_leaves_the_old_firmware_or_the_new(rv32):
    with update_cuts.trial(of_driver=False) as trial:
        cuts = [trial.cut_power(write) for write in (1, trial.writes // 2, -60)]
        assert (cuts, trial.kill_host(30)) == (["old", "old", "new"], "old")
