"""The machine's state: a launch, the workers that run its blocks, and their waves."""

from __future__ import annotations

from enum import IntEnum, IntFlag
from typing import Any

from cktile_common.hardware.targets import MAX_ACCESS_BYTES, MAX_VMCNT, WAVE_SIZE
from cktile_common.ir.limits import MAX_NESTING
from cktile_emulator.machine.knowledge import Knowledge, WaveOrder
from cktile_emulator.native import Vec, call, load, select, store, u8, u16, u32, u64
from cktile_emulator.native.logic import as_byte, as_word, move_bytes
from cktile_emulator.native.records import Area, Field, Nested, Record

REGISTER = u32[WAVE_SIZE]
REGISTER_BYTES = REGISTER.size
SCALAR_DWORDS = 512
REPORTED_LOOPS = 4
EVENT_VALUES = 6
MAX_OUTSTANDING = MAX_VMCNT
"""Instructions that the deepest wait counter can hold."""


class Action(IntEnum):
    READ = 0
    WRITE = 1
    ATOMIC = 2
    DIRECT = 3
    """A load that lands by itself, such as the LDS side of a direct-to-LDS load."""


class Flag(IntFlag):
    """What the checks must know of a memory instruction. Its first operand has these."""

    NONE = 0
    UNCOUNTED = 1
    """Part of the instruction that was issued before it."""
    EXPLICIT_WAIT = 1 << 1
    """Nothing waits for this load unasked, so a report may have to name it."""
    KEEP_INVALID = 1 << 2
    """Lanes that are not valid keep what their registers held."""
    REPLICATED = 1 << 3
    """A tile's store, which several waves of a block may make with the same values."""
    REDUCED = 1 << 4
    """It stores the result of a reduction over lanes, whose copies may be rounded differently."""
    UPDATES = 1 << 5
    """It stores a sum of which one term was loaded from the same place."""

    ATOMIC = 1 << 6
    MAY_BE_ATOMIC = 1 << 7
    """The code cannot tell. It counts as atomic if all its lanes have one address."""
    IN_BLOCK = 1 << 8
    """Its scope is the block, not the device."""
    ACQUIRES = 1 << 9
    RELEASES = 1 << 10
    RETURNS = 1 << 11
    """An atomic whose value is used."""
    NO_SIGNAL = 1 << 12
    """An atomic that is no flag, such as a lock inside `printf`."""
    UNCACHED = 1 << 13
    """In machine code: it goes past the caches that blocks do not share."""

    IS_SCALAR = 1 << 14

    WRITES = 1 << 15
    IN_LDS = 1 << 16
    """The handler adds these two."""

    IS_SUM = 1 << 17
    """An add of floats, whose value is not used. It is data, unless its lanes have one address."""


class WaveState(IntEnum):
    READY = 0
    AT_BARRIER = 1
    FINISHED = 2
    AT_HOST = 3
    """Python is to look at the wave before anything else runs."""
    PARKED = 4
    """Held by Python until no other wave of the block can go on."""


class Status(IntEnum):
    """Why a worker came back to Python."""

    DONE = 0
    PAUSED = 1
    """There is more to do, and nothing is in the way."""
    HOST_CALL = 2
    ALL_PARKED = 3
    NEEDS_TAINT_HANDLERS = 4
    NEEDS_WORKER = 5
    """Another block is to start, and every worker holds a suspended one."""
    DEADLOCK = 6


class Origin(Record):
    """Who did something, and when."""

    site = Field(u32)
    block = Field(u32)
    epoch = Field(u32)
    """Barriers that the block had passed."""
    wave = Field(u8)
    lane = Field(u8)
    action = Field(u8)
    byte = Field(u8)
    """Which of the lane's bytes is meant."""
    iterations = Field(u32[REPORTED_LOOPS])


class Accessor(Record):
    """An instruction that touched memory. The histories of cells refer to it by number."""

    origin = Nested(Origin)
    flags = Field(u32)
    epoch = Field(u32)
    """As the origin's, unless it was still in flight at a barrier."""
    time = Field(u32)
    after = Field(u32)
    after_uncached = Field(u32)
    """Clocks: what happens before it, and what does if that is an uncached access."""
    counter = Field(u8)
    """Which of a clock's times is to be compared with its own."""
    lane_bytes = Field(u8)
    """What one lane moved. Several lanes may have made one access."""
    alignment = Field(u8)
    """Of all its accesses."""
    hides_read = Field(u8)
    """Whether it is a store that has taken the place of a read in some history."""


class Clocks(Record):
    """The nodes of vector clocks, and what flags carry: for one block, or for a whole launch."""

    levels = Field()
    waves_per_block = Field()
    """0 if they are for one block."""
    nodes = Field()
    node_count = Field()
    node_capacity = Field()
    memo = Field()
    messages = Field()
    message_count = Field()
    message_capacity = Field()
    is_full = Field()


class Ledger(Record):
    """What it takes to read the histories of one kind of memory."""

    accessors = Field()
    stride = Field()
    clocks = Field()
    most_in_block = Field()
    most_across_blocks = Field()
    """How many accesses of a kind a history keeps: of one block, and of several."""


class Visit(Record):
    """The global access that is being compared with a cell's history."""

    region = Field()
    to_device = Field()
    """What turns a host address of that region into the kernel's."""
    size = Field()
    """Of a lane's part, or of a run of lanes that count as one."""
    stamp = Field()
    byte = Field()
    """The first of that part's bytes which lies in the cell."""
    reported = Field()


class Event(Record):
    """A fault. `Fault.value_names` says what its `values` are."""

    fault = Field()
    count = Field()
    here = Nested(Origin)
    other = Nested(Origin)
    values = Field(u64[EVENT_VALUES])


class Usage(Record):
    """Totals for one site."""

    instructions = Field()
    lds_bytes = Field()
    lds_cycles = Field()
    lds_ideal_cycles = Field()
    worst_conflict = Field()
    global_bytes = Field()
    cache_lines = Field()


class WorstAccess(Record):
    """A site's first access with its worst bank conflict."""

    block = Field()
    lanes = Field()
    size = Field()
    action = Field()
    addresses = Area(u32, WAVE_SIZE)


class Dispatch(Record):
    """What all workers of a launch share."""

    grid = Field(u32[4])
    blocks = Field()
    selection = Field()
    """The u32 numbers of the blocks to run, or 0 for all."""
    claimed = Field()
    finished = Field()
    halted = Field()
    """Set when no further block is to start."""
    arrays = Field()
    allocations = Field()
    """A `RegionIndex` each: the launch's own arrays, and what the device holds, or 0."""
    touched = Field()
    """The first of the `Extent`s that the launch has reached."""
    check_written = Field()
    mark_footprint = Field()
    """The addresses of these routines, if the launch needs them."""
    race_check = Field()
    is_foreign = Field()
    """Whether the code was written with something other than cktile."""


class Scheduler(Record):
    """One host thread's blocks. Each has a `Worker`, which fields here name by its address."""

    dispatch = Field()
    schedule = Field()
    seed = Field()
    random = Field()
    steps = Field()
    """Since Python last called it."""
    workers = Field()
    worker_count = Field()
    running = Field()
    last_run = Field()
    spare = Field()
    """The first of the workers that hold no block."""
    resident = Field()
    capacity = Field()
    """How many blocks have started and not ended, and how many may."""

    suspend = Field()
    resume = Field()
    """The addresses of these routines, if blocks can wait at all."""
    ready = Field()
    first_ready = Field()
    last_ready = Field()
    """How many suspended blocks can go on, and the ends of their queue."""
    started_last = Field()
    """Whether the last turn went to a new block."""
    sleepers = Field()
    buckets = Field()
    bucket_mask = Field()
    """A hash table of the workers that keep a `Watch`, by the address of its word."""
    written = Field()
    """The first of those whose word may have changed."""

    has_progress = Field()
    """Whether anything new has happened since all sleepers were last woken."""
    idle_rounds = Field()
    idle_steps = Field()
    """Since anything new last happened."""
    unpolled_steps = Field()
    """Since a wave last repeated a cycle of accesses."""
    digest = Field()
    """Of the state of all blocks, after an earlier idle round."""
    is_proved = Field()
    """Whether the deadlock was shown by a state that came back."""


class Watch(Record):
    """A word of memory that blocks sleep on."""

    memory = Field()
    """Its host address, or 0 if the watch is not in use."""
    size = Field()
    value = Field()
    last_sleeper = Field()
    next_in_bucket = Field()
    is_written = Field()
    next_written = Field()


class Polling(Record):
    """How a wave's accesses repeat. `waiting.py` explains it."""

    anchor = Field()
    since = Field()
    span = Field()
    """The anchor is replaced when it has not ended a repeated cycle for `span` accesses."""
    trail = Field()
    last_trail = Field()
    """Digests of the keys of this cycle, and of the one before."""
    has_atomic = Field()
    repeats = Field()
    next_stop = Field()
    stops = Field()
    """How often it has given way in this wait."""
    is_waiting = Field()
    """Whether that is how its last turn ended."""

    has_word = Field()
    """Whether the rest is filled in, with the access that it waits at."""
    origin = Nested(Origin)
    is_lds = Field()
    word = Field()
    memory = Field()
    """The word's address to the kernel, and to the host."""
    size = Field()
    value = Field()


class Services(Record):
    """Addresses of the routines that handlers share. Each takes a wave, then u64s."""

    record_event = Field()
    resolve_global = Field()
    resolve_dword_atomic = Field()
    land_loads = Field()
    trace_global = Field()
    trace_lds = Field()
    prune_log = Field()
    close_epoch = Field()
    name_racers = Field()
    learn_pattern = Field()
    count_global = Field()
    new_taint = Field()
    check_use = Field()
    move_lds_taints = Field()
    check_lds_update = Field()
    taint_unwritten = Field()
    check_update = Field()
    begin_block = Field()
    pass_barrier = Field()
    pass_fence = Field()
    pass_flag = Field()
    """These four only if the worker has clocks."""
    note_access = Field()
    """0 unless the kernel has atomics."""


class Tail(Record):
    """The last bytes of an allocation, padded to the dword that an atomic works on."""

    lanes = Field()
    size = Field()
    device_address = Field()
    memory = Field()
    dword = Field()


class Worker(Record):
    """The state of one block, running or suspended. When that ends, it serves for another."""

    dispatch = Field()
    scheduler = Field()
    code = Field()
    handlers = Field()
    services = Nested(Services)
    checks = Field()
    collects = Field()
    tracks_values = Field()
    replicated_stores = Field()
    max_steps = Field()
    block_size = Field()
    wave_count = Field()
    waves = Field()
    wave_stride = Field()
    register_count = Field()
    lds = Field()
    lds_bytes = Field()
    scratch_bytes = Field()

    running = Field()
    block = Field(u32)
    block_id = Field(u32[4])
    epoch = Field(u32)
    last_barrier = Field(u32)
    position = Field()
    """How many blocks started before it."""
    current = Field()
    yet_to_run = Field()
    """The waves that have had no turn since the others last had one."""
    is_lenient = Field()
    """Whether a load's data is there before its wait."""
    slice_steps = Field()
    slice_left = Field()
    gives_way = Field()
    """Set to end the wave's turn after the running instruction."""
    yields = Field()
    """Set to let another block run after that."""
    extra_cycles = Field()
    """How long a waiting wave polls in each turn."""
    next = Field()
    """In the one list that it is in: of spare workers, ready blocks, or a word's sleepers."""
    watch = Nested(Watch)
    steps = Field()
    step_limit = Field()
    checking_steps = Field()
    """The work of the checks' slow paths, which an instruction's own cost leaves out."""
    failed = Field()

    events = Field()
    event_count = Field()
    event_slots = Field()
    draft = Nested(Event)
    usage = Field()
    worst_accesses = Field()
    bank_rules = Field()
    patterns = Field()
    line_memos = Field()

    map_bytes = Field()
    """The size of a bitmap with a bit per LDS byte."""
    lds_written = Field()
    lds_marked_low = Field()
    lds_marked_high = Field()
    """The waves' maps have no bit outside this range of bytes."""
    lds_log = Field()
    lds_log_count = Field()
    lds_log_pruned = Field()
    """The count after the log was last pruned in this epoch."""
    lds_log_is_partial = Field()
    lds_log_data = Field()
    """What each logged store wrote, or 0 unless the program has `replicated_stores`."""
    lds_conflicts = Field()
    lds_spare_map = Field()
    lds_low_bits = Field(u32)
    """The addresses and sizes of all LDS accesses so far, or-ed together."""
    ledger_of_lds = Nested(Ledger)

    memory_model = Field()
    clocks = Field()
    """0 unless flags can order the program's accesses."""
    told = Nested(Knowledge)
    heard = Nested(Knowledge)
    """What the running atomic adds to its locations, and finds there."""
    ledger = Nested(Ledger)
    visit = Nested(Visit)
    last_accessor = Field()
    accessors_left = Field()
    doubted = Field(u64[MAX_ACCESS_BYTES // 4])
    """For each dword of the running load, the lanes whose read is excused."""

    tracking = Field()
    """Whether any value of this block has been tainted, so that taints are being propagated."""
    taint_sources = Field()
    taint_source_count = Field()
    lds_taints = Field()
    lds_is_tainted = Field()

    addresses = Area(u64, WAVE_SIZE)
    """Of the access in progress: virtual, then the host's."""
    offsets = Area(u64, WAVE_SIZE)
    lds_addresses = Area(u32, WAVE_SIZE)
    unwritten_lanes = Field()
    """The lanes of a global access that found bytes which nothing has written."""
    unwritten_bytes = Area(u32, WAVE_SIZE)
    unwritten_addresses = Area(u64, WAVE_SIZE)
    """For each of those lanes: a bit for each such byte, and the address of the first."""
    staging = Area(u8, WAVE_SIZE * MAX_ACCESS_BYTES)
    """Its data, lane after lane, `staging_stride` bytes apart."""
    staging_stride = Field()
    access_flags = Field(u32)
    tail = Nested(Tail)
    may_leave_view = Field()
    """The lanes whose atomic covers a narrow element's neighbours only to keep them."""
    zeros = Area(u8, MAX_ACCESS_BYTES)
    discarded = Area(u8, MAX_ACCESS_BYTES)

    def wave(self, index: Vec | int) -> Wave:
        return Wave(self.waves + as_word(index) * self.wave_stride)


class Counter(Record):
    """vmcnt or lgkmcnt. Instructions are numbered from 1, and complete in order."""

    issued = Field(u32)
    completed = Field(u32)
    flats = Field()
    """Bit n is set if instruction `issued - n` is a flat access, which may overtake the others."""
    issuers = Area(u8, (MAX_OUTSTANDING + 1) * Origin.SIZE)

    def issuer(self, number: Vec) -> Origin:
        """Of an outstanding load that needs an explicit wait. Then its action is `DIRECT`."""
        return Origin.at(self.issuers, number & MAX_OUTSTANDING)

    def needed(self, number: Vec) -> Vec:
        """The count that a wait must have to complete an outstanding instruction."""
        later = (u64(1) << (self.issued - number).to(u64)) - 1
        return (later & ~self.flats).apply("ctpop").to(u32)


class Ticket(Record):
    """What a register is waiting for."""

    loads = Field(u32[2])
    """The numbers, in vmcnt and lgkmcnt, of the loads that fill it; 0 for none."""
    undefined = Field()
    """Lanes that were never written. Kept only for the targets of raw loads."""


class DirectLoad(Record):
    """A direct-to-LDS load that has yet to land."""

    origin = Nested(Origin)
    number = Field(u32)
    lanes = Field()
    base = Field()
    stride = Field()
    size = Field()
    data = Area(u8, WAVE_SIZE * MAX_ACCESS_BYTES)


class Detour(Record):
    """A stretch of mere computing that a marked value has steered the wave through."""

    steps = Field()
    """Those that say where it ends and what it may write; 0 outside a detour."""
    exec = Field()
    lanes = Field()
    sites = Field()


class Wave(Record):
    """A wave's state. Its vector registers follow, as [register][lane] of u32."""

    exec = Field()
    live = Field()
    """Lanes that exist and have not returned."""
    pc = Field()
    state = Field()
    index = Field()
    mode = Field(u32)
    barrier = Field(u32)
    """Which barrier it waits at."""
    skipped_site = Field(u32)
    skipped = Field()
    """In machine code, the lanes that were off at the barrier of `skipped_site`."""
    owner = Field()
    taints = Field()
    tickets = Field()
    scratch = Field()
    """Lane l's private memory starts `l * worker.scratch_bytes` from here."""
    direct_loads = Field()
    first_direct = Field()
    end_direct = Field()
    lds_maps = Field()
    tape = Field()
    """Where it notes what it executes, in a launch that is profiled."""
    accessors = Field(u32[4])
    polling = Nested(Polling)
    order = Nested(WaveOrder)
    marks = Field()
    has_marks = Field()
    detour = Nested(Detour)
    """For following the values of racy reads."""
    iterations = Area(u32, MAX_NESTING)
    scalars = Area(u32, SCALAR_DWORDS)
    vmcnt = Nested(Counter)
    lgkmcnt = Nested(Counter)
    registers = Area(u32, 0)

    @property
    def worker(self) -> Worker:
        return Worker(self.owner)

    @property
    def site(self) -> Vec:
        """The site of the instruction that is running."""
        return Header(self.pc).site

    def register(self, number: Vec | int) -> Vec:
        """The address of a vector register."""
        return _indexed(self.registers, number, REGISTER_BYTES)

    def read(self, number: Vec | int) -> Vec:
        return load(REGISTER, self.register(number))

    def write(self, number: Vec | int, value: Vec) -> None:
        """Set all lanes, whatever EXEC is."""
        store(self.register(number), REGISTER(value.view(u32)))

    def scalar(self, number: Vec | int) -> Vec:
        """The address of a scalar dword."""
        return _indexed(self.scalars, number, 4)

    def taint(self, number: Vec | int) -> Vec:
        """The address of a vector register's taints."""
        return _indexed(self.taints, number, REGISTER_BYTES)

    def ticket(self, number: Vec | int) -> Ticket:
        return Ticket.at(self.tickets, number)

    def counter(self, is_lgkm: Vec) -> Counter:
        return Counter(select(is_lgkm, self.lgkmcnt.address, self.vmcnt.address))

    def direct_load(self, position: Vec) -> DirectLoad:
        return DirectLoad.at(self.direct_loads, position & MAX_OUTSTANDING)

    def sign(self, origin: Origin, lane: Any = 0, action: Any = Action.READ) -> None:
        """Fill in `origin` with the running instruction."""
        worker = self.worker
        origin.site, origin.block, origin.epoch = self.site, worker.block, worker.epoch
        origin.wave, origin.byte = as_byte(self.index), 0
        origin.lane, origin.action = as_byte(lane), as_byte(action)
        move_bytes(origin.address_of("iterations"), self.iterations, REPORTED_LOOPS * u32.size)

    def service(self, name: str, *arguments: Any) -> Vec:
        routine = getattr(self.worker.services, name)
        result: Vec = call(routine, u64, self.address, *map(as_u64, arguments))
        return result


class Header(Record):
    """The start of an instruction. Its operands, 32-bit words, follow."""

    handler = Field(u16)
    taint_handler = Field(u16)
    length = Field(u32)
    """In bytes, with this header."""
    cost = Field(u32)
    site = Field(u32)


def as_u64(value: Any) -> Vec:
    return value.to(u64) if isinstance(value, Vec) else u64(value)


def _indexed(array: Vec, index: Vec | int, size: int) -> Vec:
    return array + as_word(index) * size
