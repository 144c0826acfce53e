"""The loops that combine enabled commands into choices, and search breadth first. Keys are signed words here."""

from typing import Any, NamedTuple

import numpy as np

from madd.meta.circuit import offsets
from madd.runtime import limits
from madd.runtime.intrinsics import invoke, lowest_bit, wrapped
from madd.runtime.kernels import Loop, helper, signed, unsigned
from madd.statespace.numbering import HashTable, number_keys

FAULT, IMPOSSIBLE = -1, -2  # in place of a count or an index; and of the weight 0
NO_ENTRY = -1
PRODUCT, SUM, WEIGHT_AMONG, REWARD_AMONG = range(4)  # the first entries of the machine code
LABELS = 2  # the first guards are those of the goal and of the terminal states
GOES_ON, GOAL, TERMINAL = range(3)
# The columns of `Commands.table`: two entries, the synchronisation, the participant, how many of those there
# are, and what the command adds to its action's number.
GUARD, _OUTCOMES, SYNC, PARTICIPANT, _PARTICIPANTS, _ACTION = range(6)
# The cells of `Piece.cursor`: its first state's number, and how many states it has expanded and numbered.
FIRST, EXPANDED, NUMBERED, LAYERS, CURSOR = range(5)
LAYER_END, LAYERS_LEFT = range(2)  # the cells of a frontier
PAUSED, FULL, FAULTY, FINISHED = range(4)

_BATCH = 256  # states whose successors are numbered together


class Commands(NamedTuple):
    address: int
    frame: Any
    chunks: Any
    sets: Any
    table: Any
    state_reward: int  # an entry
    idle: int  # the action that loops in a deadlock
    is_chain: int
    words: Any  # an item for each word of a key
    passed: Any  # the guards that the state's key passes, as bits
    enabled: Any
    firsts: Any  # of each participant: where its commands begin among the enabled ones, and the one it picks
    picks: Any


class Piece(NamedTuple):
    """Some states in a row. State i has the choices `starts[i] : starts[i + 1]`, and likewise for `edges`."""

    cursor: Any
    endings: Any
    state_rewards: Any
    starts: Any
    layers: Any  # the ends of those that began in this piece
    actions: Any
    rewards: Any
    edges: Any
    keys: Any
    weights: Any
    targets: Any

    @classmethod
    def of(cls, width: int, states: int, edges: int) -> "Piece":
        """With room for so many states, and so many choices and edges."""
        limits.reserve((24 + 8 * width) * edges, "listing the successors of a state")

        return cls(
            cursor=np.zeros(CURSOR, np.int64),
            endings=np.empty(states, np.uint8),
            actions=np.empty(edges, np.int64),
            keys=np.empty((width, edges), np.int64),
            **{name: np.zeros(states + 1, np.int32) for name in ("state_rewards", "starts", "layers")},
            **{name: np.zeros(edges + 1, np.int32) for name in ("rewards", "edges", "weights", "targets")},
        )

    @property
    def is_pending(self) -> bool:
        """Whether some successors have yet to be numbered."""
        return self.cursor[NUMBERED] < self.cursor[EXPANDED]

    @property
    def owners(self) -> Any:
        """Each choice's state."""
        return np.repeat(np.arange(len(self.endings)), np.diff(self.starts))

    def filled(self) -> "Piece":
        """Without the room that is left."""
        states = self.cursor[EXPANDED]
        starts = self.starts[: states + 1]
        return self._taking(
            states, starts, slice(starts[-1]), self.edges[: starts[-1] + 1], slice(self.edges[starts[-1]])
        )

    def only(self, choices: Any) -> "Piece":
        """With just the choices of this mask."""
        sizes = np.diff(self.edges)
        starts, edges = (x.astype(np.int32) for x in (offsets(choices)[self.starts], offsets(sizes[choices])))
        return self._taking(len(self.endings), starts, choices, edges, np.repeat(choices, sizes))

    def _taking(self, states: int, starts: Any, choices: Any, edges: Any, terms: Any) -> "Piece":
        of_states = self.endings[:states], self.state_rewards[:states], starts, self.layers
        of_edges = self.keys[:, terms], self.weights[terms], self.targets[terms]
        return Piece(self.cursor, *of_states, self.actions[choices], self.rewards[choices], edges, *of_edges)


@helper
def _enabled(m: Commands) -> int:
    """List the commands whose guards hold in the frame's state, and count them. An undefined guard holds."""
    for word in range(unsigned(0), unsigned(len(m.passed)), unsigned(4)):
        a = b = c = d = -1
        for chunk in range(unsigned(len(m.chunks))):
            field = m.frame[unsigned(m.chunks[chunk, 0])] >> m.chunks[chunk, 1] & m.chunks[chunk, 2]
            at = unsigned(m.chunks[chunk, 3] + field)
            a, b = a & m.sets[at, word], b & m.sets[at, word + unsigned(1)]
            c, d = c & m.sets[at, word + unsigned(2)], d & m.sets[at, word + unsigned(3)]
        m.passed[word], m.passed[word + unsigned(1)] = a, b
        m.passed[word + unsigned(2)], m.passed[word + unsigned(3)] = c, d
    count = 0
    for word in range(unsigned((len(m.table) + 63) // 64)):
        bits = wrapped(m.passed[word])
        while bits:
            command, bits = unsigned(64) * word + unsigned(lowest_bit(bits)), bits & bits - unsigned(1)
            entry = m.table[command, GUARD]
            truth = 1 if entry == NO_ENTRY else invoke(m.address, entry, 0, 0)
            if truth and command < LABELS:
                return FAULT if truth < 0 else -2 - signed(command)
            m.enabled[unsigned(count)] = command
            count += truth != 0
    return count


@helper
def _branch(m: Commands, p: Piece, at: int, source: int, target: int, count: int) -> None:
    """Write some edges again, with the outcome that the frame has at this place."""
    chance = m.frame[unsigned(at)]
    for i in range(count):
        old, new = unsigned(source + i), unsigned(target + i)
        weight = p.weights[old]
        p.weights[new] = invoke(m.address, PRODUCT, weight, chance) if weight and chance else weight + chance
        for word in range(len(m.words)):
            p.keys[word, new] = p.keys[word, old] ^ m.frame[unsigned(at + 1 + word)]


@helper
def _choice(m: Commands, p: Piece, c: int, participants: int) -> int:
    """Write choice c, of the commands that are picked. Gives FULL or FAULTY if that fails."""
    width, first, count, action, reward = len(m.words), signed(p.edges[unsigned(c)]), 1, 0, 0
    if first == len(p.actions):
        return FULL
    for word in range(width):
        p.keys[word, unsigned(first)] = m.frame[word]
    p.weights[unsigned(first)] = 0
    for participant in range(unsigned(participants)):
        command = m.enabled[m.picks[participant]]
        outcomes = invoke(m.address, m.table[command, _OUTCOMES], 0, 0)
        if outcomes == FAULT:
            return FAULTY
        if first + count * outcomes > len(p.actions):
            return FULL
        action, earned = action + m.table[command, _ACTION], m.frame[width]
        reward = invoke(m.address, SUM, reward, earned) if reward and earned else reward + earned
        end, held = first + count, 0  # one outcome waits, as its edges take the place of those so far
        for outcome in range(outcomes):
            at = (outcome + 1) * (width + 1)
            if m.frame[unsigned(at)] != IMPOSSIBLE:
                if held:
                    _branch(m, p, at, first, end, count)
                    end += count
                held = held or at
        _branch(m, p, held, first, first, count)
        count = end - first
    p.actions[unsigned(c)], p.rewards[unsigned(c)] = action if participants else m.idle, reward
    p.edges[unsigned(c + 1)] = first + count
    return PAUSED


@helper
def _choices(m: Commands, p: Piece, i: int, enabled: int) -> int:
    """Write state i's choices: every way to pick an enabled command for each participant of a synchronisation."""
    c = first = signed(p.starts[i])
    at = 0
    while at < enabled or c == first:
        count, is_complete = 0, at == enabled  # a deadlock has one choice, of no command
        if at < enabled:
            leader, last = m.enabled[unsigned(at)], -1
            while at < enabled and m.table[m.enabled[unsigned(at)], SYNC] == m.table[leader, SYNC]:
                participant = m.table[m.enabled[unsigned(at)], PARTICIPANT]
                m.firsts[unsigned(count)] = m.picks[unsigned(count)] = at  # it stays if a participant begins
                count, last, at = count + (participant != last), participant, at + 1
            m.firsts[unsigned(count)], is_complete = at, count == m.table[leader, _PARTICIPANTS]
        while is_complete:
            status = _choice(m, p, c, count)
            if status != PAUSED:
                return status
            c, turning, is_complete = c + 1, count, False
            while turning and not is_complete:
                turning -= 1
                m.picks[unsigned(turning)] += 1
                is_complete = m.picks[unsigned(turning)] < m.firsts[unsigned(turning + 1)]
                if not is_complete:
                    m.picks[unsigned(turning)] = m.firsts[unsigned(turning)]
    if m.is_chain and c > first + 1:
        for other in range(first + 1, c):
            p.rewards[first] = invoke(m.address, SUM, p.rewards[first], p.rewards[other])
        p.rewards[first] = invoke(m.address, REWARD_AMONG, p.rewards[first], c - first)
        for e in range(p.edges[first], p.edges[c]):
            p.weights[e] = invoke(m.address, WEIGHT_AMONG, p.weights[e], c - first)
        p.edges[first + 1], c = p.edges[c], first + 1
    p.starts[i + unsigned(1)] = c
    return PAUSED


@helper
def _expand(m: Commands, p: Piece, keys: Any, stop: int) -> int:
    """Add the next states before number `stop` to the piece. One that fails is the first that it lacks."""
    base = unsigned(p.cursor[FIRST])
    for i in range(unsigned(p.cursor[EXPANDED]), unsigned(min(stop - p.cursor[FIRST], len(p.endings)))):
        for word in range(len(m.words)):
            m.frame[word] = keys[word, base + i]
        enabled, reward = _enabled(m), 0
        if enabled >= 0 and m.state_reward != NO_ENTRY:
            reward = invoke(m.address, m.state_reward, 0, 0)
        if enabled == FAULT or reward == FAULT:
            return FAULTY
        p.endings[i], p.state_rewards[i] = max(GOES_ON, -1 - enabled), reward
        p.starts[i + unsigned(1)] = p.starts[i]
        if enabled >= 0:
            status = _choices(m, p, i, enabled)
            if status != PAUSED:
                return status
        p.cursor[EXPANDED] += 1
    return FULL if p.cursor[EXPANDED] == len(p.endings) else PAUSED


@Loop
def expand(m: Commands, p: Piece, keys: Any, stop: int) -> int:
    return _expand(m, p, keys, stop)


@helper
def waiting(frontier: Any, count: int, done: int) -> int:
    """How many states may be expanded. Those beyond the present layer count only if another layer is wanted."""
    return (count if frontier[LAYERS_LEFT] else frontier[LAYER_END]) - done


@Loop
def search(m: Commands, p: Piece, states: HashTable, frontier: Any, widest: int) -> int:
    """Number the successors in the piece, and go on expanding while fewer than `widest` states wait."""
    cursor, status = p.cursor, PAUSED
    while True:
        done = cursor[FIRST] + cursor[NUMBERED]
        if done == frontier[LAYER_END]:
            if done == states.count[0] or not frontier[LAYERS_LEFT]:
                return FINISHED
            p.layers[cursor[LAYERS]] = frontier[LAYER_END] = states.count[0]
            cursor[LAYERS] += 1
            frontier[LAYERS_LEFT] -= 1
        if cursor[NUMBERED] == cursor[EXPANDED]:
            if status != PAUSED or waiting(frontier, states.count[0], done) >= widest:
                return status
            status = _expand(m, p, states.keys, min(frontier[LAYER_END], done + _BATCH))
        stop = min(cursor[EXPANDED], frontier[LAYER_END] - cursor[FIRST])
        number_keys(
            states, p.keys, p.targets, p.edges[p.starts[cursor[NUMBERED]]], p.edges[p.starts[stop]], False
        )
        cursor[NUMBERED] = stop


@Loop
def compact(
    edges: Any, targets: Any, weights: Any, outputs: Any, ends: Any, sums: int, terms: int
) -> tuple[int, int]:
    """Give each choice its one target, or else the complement of the number of a sum, which follows so many.

    The sums' edges move to the front. Gives the number of new sums, and of their edges.
    """
    count = kept = 0
    for c in range(len(outputs)):
        first, size = edges[c], edges[c + 1] - edges[c]
        outputs[c] = targets[first] if size == 1 else ~(sums + count)
        if size > 1:
            for i in range(size):
                targets[kept + i], weights[kept + i] = targets[first + i], weights[first + i]
            ends[count], count, kept = terms + kept + size, count + 1, kept + size
    return count, kept
