"""Token passing over the on-the-fly composition of a prefix tree and a backoff acceptor.

A token is a pair of an acceptor state and a tree position. Within a word, it holds the range of its state's arcs that
remain below that position, and its score includes their best weight (language model lookahead).

For a lattice, each token after a word arc or between words is a node. A token's origin is its path's last node.
"""

import numpy as np

from speechread.arrays import Floats, Ints
from speechread.runtime.kernels import Kernel, inline_function

PLAIN_ARC, BRANCH_ARC, WORD_ARC = 0, 1, 2
INNER_STATE, BOUNDARY_STATE, FINAL_STATE = 0, 1, 2  # the last two are between words
NO_LINK = NO_ARC = -1
START_NODE, FINAL_NODE = 0, 1  # as in `lattice`
NO_PATH, BUFFER_FULL = -1, -2

STATE, POSITION, FIRST_ARC, END_ARC, LINK, ORIGIN, SLOT, IS_QUEUED, TOKEN_FIELD_COUNT = range(9)
SCORE, LOOKAHEAD = range(2)
PREVIOUS_LINK, LINK_ARC, LINK_FRAME, LINK_FIELD_COUNT = range(4)
TOKEN_COUNT, QUEUE_LENGTH, IS_FULL, FRAME_INDEX, LATTICE_NODE_COUNT, LATTICE_ARC_COUNT, COUNTER_COUNT = range(7)
HISTOGRAM_BINS = 512


@Kernel
def run_beam_search(
    log_likelihoods: Floats,  # (T, U)
    nodes: Ints,  # (N, 3) column, successor and HMM state
    transition_weights: Floats,  # (S, 2) log probabilities of the self-loop and of the exit
    state_kinds: Ints,
    tree_offsets: Ints,
    tree_arcs: Ints,
    word_offsets: Ints,  # (Q + 1,) each acceptor state's first arc
    word_pronunciations: Ints,  # (A,) ascending within a state
    word_targets: Ints,  # (A,)
    weight_maxima: Floats,  # a segment tree, whose second half starts with the A arcs' weights
    backoff_targets: Ints,
    backoff_weights: Floats,
    final_weights: Floats,
    lm_weight: float,
    insertion_penalty: float,
    beam: float,
    max_active: int,
    token_buffers: Ints,  # (2, capacity, TOKEN_FIELD_COUNT)
    score_buffers: Floats,  # (2, capacity, 2)
    table: Ints,  # a hash table of token indices, filled with -1; its size is a power of two above the capacity
    queue: Ints,  # the tokens in non-emitting states that await expansion
    counters: Ints,  # (COUNTER_COUNT,) zeros
    histogram: Ints,  # (HISTOGRAM_BINS,)
    links: Ints,  # output (L, LINK_FIELD_COUNT): every word arc that a token took
    lattice_arcs: Ints,  # output, unless it has no rows: as `Lattice.arcs`, but with word arcs in place of words
    lattice_scores: Floats,  # output: the score with which each of those reaches its target
) -> int:
    """Return the index of a last link, whose arc field is the best token's final state; or NO_PATH or BUFFER_FULL."""
    link_count, threshold, previous_count = 0, -beam, 0
    lattice, counters[LATTICE_NODE_COUNT] = (lattice_arcs, lattice_scores), 2
    for t in range(len(log_likelihoods) + 1):
        tokens, scores = token_buffers[t & 1], score_buffers[t & 1]
        previous_tokens, previous_scores = token_buffers[1 - (t & 1)], score_buffers[1 - (t & 1)]
        frontier = tokens, scores, table, queue, counters, state_kinds, lattice
        counters[TOKEN_COUNT], counters[QUEUE_LENGTH], counters[FRAME_INDEX] = 0, 0, t
        if t == 0:
            _relax_token(frontier, 0, -1, 0, 0, (NO_LINK, START_NODE, NO_ARC), 0.0, 0.0)
        for index in range(previous_count):
            token, score = previous_tokens[index], previous_scores[index, SCORE]
            if score >= threshold:
                node, lookahead = token[POSITION], previous_scores[index, LOOKAHEAD]
                state, first, end, history = token[STATE], token[FIRST_ARC], token[END_ARC], _get_history(token)
                weights = transition_weights[nodes[node, 2]]
                _relax_token(frontier, state, node, first, end, history, score + weights[0], lookahead)
                _relax_token(frontier, state, nodes[node, 1], first, end, history, score + weights[1], lookahead)
        if t == len(log_likelihoods):
            threshold = -np.inf  # the best final token may be far from the best token

        queue_index = 0
        while queue_index < counters[QUEUE_LENGTH]:
            index, queue_index = queue[queue_index], queue_index + 1
            token, score, lookahead = tokens[index], scores[index, SCORE], scores[index, LOOKAHEAD]
            state, position, history, token[IS_QUEUED] = token[STATE], token[POSITION], _get_history(token), 0
            first, end = np.int64(token[FIRST_ARC]), np.int64(token[END_ARC])
            if state_kinds[~position] != INNER_STATE:
                first, end = word_offsets[state], word_offsets[state + 1]
                backoff_score = score + lm_weight * backoff_weights[state]
                if backoff_targets[state] >= 0 and backoff_score >= threshold:
                    _relax_token(frontier, backoff_targets[state], position, 0, 0, history, backoff_score, 0.0)
            if t == len(log_likelihoods) and state_kinds[~position] != INNER_STATE:
                continue
            for tree_arc in range(tree_offsets[~position], tree_offsets[~position + 1]):
                kind, target = tree_arcs[tree_arc, 0], tree_arcs[tree_arc, 1]
                if kind == PLAIN_ARC:
                    _relax_token(frontier, state, target, 0, 0, history, score, 0.0)
                    continue
                start = _find_first_arc(word_pronunciations, first, end, tree_arcs[tree_arc, 2])
                if start == end or word_pronunciations[start] >= tree_arcs[tree_arc, 3]:
                    continue
                stop = _find_first_arc(word_pronunciations, start, end, tree_arcs[tree_arc, 3])
                if kind == BRANCH_ARC:
                    weight = lm_weight * _find_max_weight(weight_maxima, start, stop) - insertion_penalty
                    if score - lookahead + weight >= threshold:
                        _relax_token(frontier, state, target, start, stop, history, score - lookahead + weight, weight)
                    continue
                for arc in range(start, stop):
                    weight = lm_weight * weight_maxima[(len(weight_maxima) >> 1) + arc] - insertion_penalty
                    if score - lookahead + weight < threshold:
                        continue
                    if link_count + 1 >= len(links):
                        return BUFFER_FULL
                    extended = link_count, history[1], arc
                    if _relax_token(
                        frontier, word_targets[arc], target, 0, 0, extended, score - lookahead + weight, 0.0
                    ):
                        _write_link(links[link_count], history[0], arc, t)
                        link_count += 1
        if counters[IS_FULL]:
            return BUFFER_FULL

        previous_count = counters[TOKEN_COUNT]
        if t < len(log_likelihoods):
            for index in range(previous_count):
                table[tokens[index, SLOT]], node = -1, tokens[index, POSITION]
                scores[index, SCORE] += log_likelihoods[t, nodes[node, 0]] if node >= 0 else -np.inf
            threshold = _compute_threshold(scores[:previous_count], beam, max_active, histogram)

    best_score, last_link = -np.inf, NO_PATH
    for index in range(previous_count):
        token = token_buffers[len(log_likelihoods) & 1, index]
        score = score_buffers[len(log_likelihoods) & 1, index, SCORE] + lm_weight * final_weights[token[STATE]]
        if token[POSITION] < 0 and state_kinds[~token[POSITION]] == FINAL_STATE and score > -np.inf:
            if len(lattice_arcs):
                _add_lattice_arc(lattice, counters, token[ORIGIN], FINAL_NODE, NO_ARC, score)
            if score > best_score:
                best_score, last_link = score, link_count
                _write_link(links[link_count], token[LINK], token[STATE], len(log_likelihoods))
    return last_link


@inline_function
def _get_history(token: Ints) -> tuple[int, int, int]:
    return int(np.int64(token[LINK])), int(np.int64(token[ORIGIN])), NO_ARC


@inline_function
def _relax_token(
    frontier: tuple[Ints, Floats, Ints, Ints, Ints, Ints, tuple[Ints, Floats]],
    state: int,
    position: int,
    first_arc: int,
    end_arc: int,
    history: tuple[int, int, int],  # the link, the origin, and the word arc that is being taken or NO_ARC
    score: float,
    lookahead: float,
) -> bool:
    """Create or improve the token at `state` and `position`, and return whether `score` is now its score."""
    (tokens, scores, table, queue, counters, state_kinds, lattice), (link, origin, word_arc) = frontier, history
    slot = ((np.int64(state) * 0x9E3779B1 + np.int64(position) * 0x85EBCA6B) >> 14) & (len(table) - 1)
    while table[slot] >= 0 and (tokens[table[slot], POSITION] != position or tokens[table[slot], STATE] != state):
        slot = (slot + 1) & (len(table) - 1)
    index = np.int64(table[slot])
    if position < 0 and len(lattice[0]) and (word_arc != NO_ARC or state_kinds[~position] != INNER_STATE):
        if index < 0:
            node = counters[LATTICE_NODE_COUNT]
            counters[LATTICE_NODE_COUNT] += 1
        else:
            node = np.int64(tokens[index, ORIGIN])
        _add_lattice_arc(lattice, counters, origin, node, word_arc, score)
        origin = node
    if index >= 0 and score <= scores[index, SCORE]:
        return False
    if counters[TOKEN_COUNT] == len(tokens) or counters[QUEUE_LENGTH] == len(queue):
        counters[IS_FULL] = 1
        return False
    if index < 0:
        table[slot] = index = counters[TOKEN_COUNT]
        counters[TOKEN_COUNT] += 1
        token = tokens[index]
        token[STATE], token[POSITION], token[FIRST_ARC], token[END_ARC] = state, position, first_arc, end_arc
        token[SLOT], token[IS_QUEUED], scores[index, LOOKAHEAD] = slot, 0, lookahead
    tokens[index, LINK], tokens[index, ORIGIN], scores[index, SCORE] = link, origin, score
    if position < 0 and not tokens[index, IS_QUEUED]:
        queue[counters[QUEUE_LENGTH]], tokens[index, IS_QUEUED] = index, 1
        counters[QUEUE_LENGTH] += 1
    return True


@inline_function
def _add_lattice_arc(
    lattice: tuple[Ints, Floats], counters: Ints, source: int, target: int, word_arc: int, score: float
) -> None:
    (arcs, scores), index = lattice, counters[LATTICE_ARC_COUNT]
    counters[LATTICE_ARC_COUNT] = index + 1  # beyond the capacity, it shows that the lattice is incomplete
    if index < len(arcs):
        arcs[index, 0], arcs[index, 1], arcs[index, 2], arcs[index, 3] = source, target, word_arc, counters[FRAME_INDEX]
        scores[index] = score


@inline_function
def _write_link(link: Ints, previous_link: int, arc: int, frame: int) -> None:
    link[PREVIOUS_LINK], link[LINK_ARC], link[LINK_FRAME] = previous_link, arc, frame


@inline_function
def _find_first_arc(pronunciations: Ints, start: int, end: int, pronunciation: int) -> int:
    """Find the first index from `start` to `end` whose entry is at least `pronunciation`, by bisection."""
    while start < end:
        middle = (start + end) >> 1
        start, end = (middle + 1, end) if pronunciations[middle] < pronunciation else (start, middle)
    return start


@inline_function
def _find_max_weight(weight_maxima: Floats, start: int, end: int) -> float:
    """Find the best weight of the arcs from `start` to `end`, which is exclusive."""
    start, end, best = start + (len(weight_maxima) >> 1), end + (len(weight_maxima) >> 1), -np.inf
    while start < end:
        best = max(best, weight_maxima[start], weight_maxima[end - 1])
        start, end = (start + 1) >> 1, end >> 1
    return best


@inline_function
def _compute_threshold(scores: Floats, beam: float, max_active: int, histogram: Ints) -> float:
    """Compute the score that keeps the tokens within `beam` of the best, and about `max_active` of them at most."""
    best, worst = -np.inf, np.inf
    for index in range(len(scores)):
        if scores[index, SCORE] > -np.inf:
            best, worst = max(best, scores[index, SCORE]), min(worst, scores[index, SCORE])
    if best == -np.inf:
        return np.inf
    if len(scores) > max_active and best > worst:
        histogram.fill(0)
        bin_width = min(beam, best - worst) / (len(histogram) - 1)
        for index in range(len(scores)):
            if scores[index, SCORE] >= best - beam:
                histogram[int(min((best - scores[index, SCORE]) / bin_width, len(histogram) - 1))] += 1
        count = 0
        for bin_index in range(len(histogram)):
            count += histogram[bin_index]
            if count > max_active:
                return best - (bin_index + 1) * bin_width
    return best - beam
