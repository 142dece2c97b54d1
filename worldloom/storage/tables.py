"""The columns of every table. `docs/reference/format.md` says what they mean."""

import pyarrow as pa

_TEXT = pa.string()
_TEXTS = pa.list_(pa.string())
_INT = pa.int32()
_NUMBERS = pa.map_(pa.string(), pa.float64())
_MESSAGES = pa.list_(pa.struct([("role", _TEXT), ("content", _TEXT)]))
_IMAGES = pa.list_(pa.struct([("bytes", pa.binary()), ("path", _TEXT)]))


def _schema(**columns: pa.DataType) -> pa.Schema:
    return pa.schema(columns.items())


TABLES = {
    "scenes": _schema(
        environment=_TEXT, scene=_TEXT, name=_TEXT, split=_TEXT, split_key=_TEXT, spec=_TEXT
    ),
    "instances": _schema(environment=_TEXT, scene=_TEXT, instance=_TEXT, split=_TEXT, spec=_TEXT),
    "episodes": _schema(
        episode=_TEXT,
        environment=_TEXT,
        scene=_TEXT,
        instance=_TEXT,
        split=_TEXT,
        round=_INT,
        group=_TEXT,
        seed=pa.int64(),
        policy=_TEXT,
        horizon=_INT,
        turns=_INT,
        success=pa.bool_(),
        reward=pa.float64(),
        stop_reason=_TEXT,
        measures=_NUMBERS,
        start=_TEXT,
        observation=_TEXT,
        frames=_TEXTS,
        rules=_TEXT,
        task=_TEXT,
    ),
    "steps": _schema(
        episode=_TEXT,
        turn=_INT,
        source=_TEXT,
        actions=_TEXTS,
        via=_TEXTS,
        target=_TEXT,
        observation=_TEXT,
        frames=_TEXTS,
        reward=pa.float64(),
        rewards=_NUMBERS,
        scores=_NUMBERS,
        error=_TEXT,
        reply=_TEXT,
        records=_TEXTS,
        results=_TEXTS,
        noise=pa.bool_(),
    ),
    "sequences": _schema(
        episode=_TEXT,
        turn=_INT,
        environment=_TEXT,
        scene=_TEXT,
        split=_TEXT,
        round=_INT,
        policy=_TEXT,
        messages=_MESSAGES,
        frames=_TEXTS,
        prompt_tokens=pa.list_(_INT),
        reply=_TEXT,
        tokens=pa.list_(_INT),
        logprobs=pa.list_(pa.float32()),
        prompt_length=_INT,
        reply_length=_INT,
        finish_reason=_TEXT,
        flaw=_TEXT,
    ),
    "frames": _schema(scene=_TEXT, frame=_TEXT, bytes=pa.binary()),
    "nodes": _schema(
        environment=_TEXT, scene=_TEXT, node=_TEXT, frame=_TEXT, flaw=_TEXT, state=_TEXT
    ),
    "edges": _schema(
        environment=_TEXT,
        scene=_TEXT,
        round=_INT,
        source=_TEXT,
        action=_TEXT,
        target=_TEXT,
        count=pa.int64(),
        origin=_TEXT,
    ),
    "graphs": _schema(
        environment=_TEXT,
        scene=_TEXT,
        round=_INT,
        nodes=pa.int64(),
        usable_nodes=pa.int64(),
        observed_edges=pa.int64(),
        inferred_edges=pa.int64(),
        mean_degree=pa.float64(),
        max_degree=_INT,
        coverage=pa.float64(),
    ),
    "samples": _schema(
        id=_TEXT,
        dataset=_TEXT,
        kind=_TEXT,
        environment=_TEXT,
        scene=_TEXT,
        split=_TEXT,
        round=_INT,
        messages=_MESSAGES,
        images=_IMAGES,
        loss_from=_INT,
        answer=_TEXT,
        labelled_by=_TEXT,
        source=_TEXT,
        target=_TEXT,
        actions=_TEXTS,
        options=_TEXT,
        details=_TEXT,
        measures=_NUMBERS,
        loss_mask=pa.list_(pa.bool_()),
        tools=_TEXT,
    ),
    "trajectories": _schema(
        id=_TEXT,
        dataset=_TEXT,
        kind=_TEXT,
        environment=_TEXT,
        scene=_TEXT,
        split=_TEXT,
        round=_INT,
        episode=_TEXT,
        instance=_TEXT,
        group=_TEXT,
        policy=_TEXT,
        success=pa.bool_(),
        reward=pa.float64(),
        advantage=pa.float64(),
        scale=pa.float64(),
        messages=_MESSAGES,
        images=_IMAGES,
        tokens=pa.list_(_INT),
        mask=pa.list_(pa.bool_()),
        logprobs=pa.list_(pa.float32()),
        advantages=pa.list_(pa.float32()),
        turns=pa.list_(
            pa.struct(
                _schema(
                    context=_INT,
                    start=_INT,
                    stop=_INT,
                    images=pa.list_(_INT),
                    actions=_TEXTS,
                    reward=pa.float64(),
                    source=_TEXT,
                    target=_TEXT,
                )
            )
        ),
        details=_TEXT,
        tools=_TEXT,
    ),
    "faults": _schema(
        stage=_TEXT,
        round=_INT,
        environment=_TEXT,
        scene=_TEXT,
        episode=_TEXT,
        task=_TEXT,
        error=_TEXT,
        traceback=_TEXT,
        reply=_TEXT,
    ),
    "decisions": _schema(
        round=_INT,
        kind=_TEXT,
        environment=_TEXT,
        difficulty=_TEXT,
        choice=_TEXT,
        reason=_TEXT,
        evidence=_NUMBERS,
    ),
    "metrics": _schema(
        stage=_TEXT,
        round=_INT,
        environment=_TEXT,
        split=_TEXT,
        policy=_TEXT,
        name=_TEXT,
        condition=_TEXT,
        step=pa.int64(),
        value=pa.float64(),
        low=pa.float64(),
        high=pa.float64(),
        count=pa.int64(),
    ),
}

# Evaluation has tables of its own, so that nothing which feeds a graph or a trainer can read them.
EVALUATION_TABLES = {table: f"evaluation_{table}" for table in ("episodes", "steps", "frames")}
TABLES |= {own: TABLES[table] for table, own in EVALUATION_TABLES.items()}
TABLES["evaluation_episodes"] = pa.unify_schemas(
    [TABLES["episodes"], _schema(condition=_TEXT, difficulty=_TEXT, solution_length=_INT)]
)

TABLES["evaluation_replies"] = _schema(
    evaluation=_TEXT,
    dataset=_TEXT,
    environment=_TEXT,
    scene=_TEXT,
    split=_TEXT,
    round=_INT,
    policy=_TEXT,
    sample=_TEXT,
    turn=_INT,
    reply=_TEXT,
    label=_TEXT,
    score=pa.float64(),
    error=_TEXT,
    slices=_TEXT,
)

# Each of their shards belongs to one of the recipe's datasets.
DATASET_TABLES = ("samples", "trajectories")

# Their rows are about a whole round, and their shards belong to no block.
RUN_WIDE = frozenset({"metrics", "decisions", "task_index"})

# What one stage hands to the next.
HANDOVERS = {
    "drafts": _schema(name=_TEXT, split_key=_TEXT, spec=_TEXT),
    "found_nodes": _schema(scene=_TEXT, node=_TEXT, state=_TEXT),
    "found_pictures": _schema(scene=_TEXT, picture=_TEXT, frame=_TEXT, flaw=_TEXT),
}

# A block's state after all rounds so far. Each index replaces the one before it.
INDEXES = {
    "node_index": _schema(scene=_TEXT, node=_TEXT, state=_TEXT),
    "edge_index": _schema(source=_INT, action=_TEXT, target=_INT, count=pa.int64()),
    "picture_index": HANDOVERS["found_pictures"],
    "frame_index": _schema(frame=_TEXT, shard=_TEXT, row=_INT),
    "sample_index": _schema(id=_TEXT),
    "success_index": _schema(scene=_TEXT, instance=_TEXT, node=_TEXT),
    "task_index": _schema(
        block=_TEXT,
        instance=_TEXT,
        difficulty=_TEXT,
        solution_length=_INT,
        last=_INT,
        **dict.fromkeys(("plays", "successes", "fast", "slow", "value", "surprise"), pa.float64()),
    ),
}

SCHEMAS = TABLES | HANDOVERS | INDEXES

# Tracebacks name paths on the machine that ran, and metrics hold its timings.
DIGESTED = frozenset(TABLES) - {"faults", "metrics"}
