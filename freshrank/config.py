"""Every setting, with its default. Keywords and flags win over `FRESHRANK_*`, then `freshrank.toml`."""

import difflib
import os
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    SecretStr,
    ValidationError,
    model_validator,
)
from pydantic_settings import (
    BaseSettings,
    InitSettingsSource,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
    SettingsError,
    TomlConfigSettingsSource,
)

from freshrank.events import FreshrankError

DAY = 86_400.0
MAX_HISTORY = 16_384
Source = Literal["mind", "covisits", "trending", "repeats"]
CONTROL = "control"  # the variant of the `ranker` setting


class Variant(BaseModel):
    """One more ranker, and its share of the users. With none, it learns and is scored in shadow."""

    model_config = ConfigDict(extra="forbid", frozen=True)
    ranker: str
    share: float = Field(0, ge=0, le=1)


def _shape(default: Any, description: str, **limits: Any) -> Any:
    """A setting that shapes the weights. It is stored with them and cannot change afterwards."""
    return Field(default, description=description, json_schema_extra={"shape": True}, **limits)


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="FRESHRANK_", extra="forbid", frozen=True, allow_inf_nan=False
    )

    # The ranker
    ranker: str = _shape("eta-transact", "The ranking model")
    dim: int = _shape(16, "Width of the ranker's embeddings", ge=2, le=512)
    short_history: int = _shape(16, "Latest actions, which the ranker reads in full", ge=1, le=512)
    long_history: int = _shape(1024, "Earlier actions, which the ranker searches", ge=0, le=MAX_HISTORY)
    top_k: int = _shape(16, "Actions that the search keeps for each candidate", ge=1, le=512)
    bits: int = _shape(64, "Bits in a ranker fingerprint", ge=64, le=1024, multiple_of=64)
    attention_heads: int = _shape(2, "Heads of target attention; they divide dim", ge=1, le=64)
    transact_layers: int = _shape(1, "Transformer layers in TransAct", ge=1, le=8)
    transact_columns: int = _shape(2, "Latest columns that TransAct outputs", ge=0, le=512)
    transact_fusion: Literal["concatenate", "append"] = _shape(
        "concatenate", "How TransAct joins the candidate to the actions: concatenate or append"
    )
    transact_pooling: Literal["max", "mean", "none"] = _shape(
        "max", "What TransAct outputs beside its columns: max, mean or none"
    )
    time_embeddings: bool = _shape(True, "Whether the ranker embeds the time since each action")
    activation: Literal["dice", "prelu"] = _shape("dice", "Of DIN and ADIN: dice or prelu")
    blocks: int = _shape(1, "Attention blocks in BST, AutoInt and RAT", ge=1, le=8)
    numbers_per_field: int = _shape(
        16, "Numeric features in one field of AutoInt, RAT, DeepFM and PNN", ge=1, le=512
    )
    neighbours: int = _shape(3, "Earlier examples that RAT reads for each candidate", ge=1, le=32)
    pool_size: int = _shape(4096, "Latest labelled examples that RAT searches", ge=1, le=1_000_000)
    hidden: int = _shape(64, "Width of the ranker's dense layers", ge=4, le=2048)
    time_mask: float = Field(0, ge=0, description="TransAct trains blind to up to this many recent seconds")
    rebuild_every: float = Field(
        DAY, ge=0, description="Stream seconds between builds of a SIM or eta-stale index; 0 is always fresh"
    )

    # The matcher
    matcher: Literal["mind", "youtube"] = _shape("mind", "The matching model: mind or youtube")
    matcher_dim: int = _shape(64, "Width of MIND's vectors", ge=2, le=512)
    matcher_history: int = _shape(32, "Latest actions that MIND reads", ge=1, le=512)
    matcher_bits: int = _shape(256, "Bits in an index fingerprint", ge=64, le=1024, multiple_of=64)
    interests: int = _shape(4, "Most interests that MIND finds in a history", ge=1, le=16)
    interest_power: float | None = _shape(
        None, "Power of MIND's label-aware attention; by default it is hard", ge=0, le=1000
    )
    sources: frozenset[Source] = Field(
        frozenset({"mind", "covisits", "trending", "repeats"}),
        description='Where candidates come from; ["mind"] alone also orders them by MIND alone',
    )

    # Answers
    candidates: int = Field(100, ge=1, le=10_000, description="Matches that recommend ranks, or k if more")
    exploration: float = Field(0.02, ge=0, le=1, description="Share of recommended places given to new items")
    action_weights: dict[str, float] = Field(
        {"hide": -3.0}, description="What each action adds to an engagement's worth of 1, in recommend"
    )
    variants: dict[Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,32}$")], Variant] = Field(
        {},
        max_length=8,
        description="A live experiment: name → ranker and share of users; kept until set again",
    )

    # Learning
    batch_size: int = Field(128, ge=1, le=8192, description="Events in a training step")
    learning_rate: float = Field(0.002, gt=0, description="Adam's rate for dense weights")
    pairwise_weight: float = Field(
        0.35, ge=0, description="Weight of ordering each example against the same user's earlier ones"
    )
    label_weights: dict[str, dict[str, NonNegativeFloat]] = Field(
        {"hide": {"engaged": 2.0}}, description="Action → head → weight of that head's loss when it happens"
    )
    user_weight: str | None = Field(None, description="A profile attribute that weighs the user's examples")
    join_window: float = Field(600, ge=0, description="Seconds that an impression waits for outcomes")
    max_pending: int = Field(200_000, ge=1, description="Impressions that may wait; the oldest close early")
    max_lateness: float = Field(
        7 * DAY, ge=0, description="Seconds late past which an event is not trained on"
    )
    seed: int = Field(0, ge=0, lt=2**31, description="Seed of all random choices")
    threads: int = Field(1, ge=1, le=256, description="Threads for torch and FAISS")
    device: Literal["auto", "cpu", "cuda"] = Field(
        "cpu", description="Where the models run; auto takes CUDA if there is a GPU"
    )

    # Storage
    max_items: int = Field(2_000_000, ge=1024, description="Item rows; the least recently used go")
    max_users: int = Field(2_000_000, ge=1024, description="Learned user rows; histories stay on disk")
    max_tokens: int = Field(500_000, ge=1024, description="Rows for attribute, profile and context values")
    max_triggers: int = Field(30_000, ge=1024, description="Items and cohorts that keep co-visitation counts")
    dedupe_window: float = Field(30 * DAY, ge=0, description="Seconds for which an event's id is remembered")
    snapshots: str | None = Field(None, description="Path or fsspec URL; by default in the data folder")
    keep_snapshots: int = Field(5, ge=2, description="Snapshots kept for rollback")
    checkpoint_events: int = Field(100_000, ge=1, description="Events between checkpoints")
    checkpoint_interval: float = Field(300, gt=0, description="Most seconds between a server's checkpoints")
    publish_interval: float = Field(1, gt=0, description="Seconds between a server's deltas")

    # Servers
    data_dir: Path = Field(Path("freshrank-data"), description="The folder where a command keeps its state")
    host: str = Field("127.0.0.1", description="Address to listen on; any but loopback needs an API key")
    port: int = Field(8000, ge=0, le=65_535, description="Port to listen on; 0 takes a free one")
    api_key: SecretStr | None = Field(None, description="The key that HTTP requests must carry")
    api_key_file: Path | None = Field(None, description="File with the key; a server creates it if absent")
    max_queries: int = Field(128, ge=1, description="HTTP queries in progress; one more gets a 429")
    max_writes: int = Field(32, ge=1, description="HTTP writes in progress; one more gets a 429")
    max_backlog: int = Field(
        1_000_000,
        ge=1,
        description="Records that an embedded server's learner may lag; then writes get a 503",
    )
    metrics_port: int | None = Field(
        None, ge=0, le=65_535, description="Port of the learner's or the query agents' /metrics"
    )

    # Kafka
    brokers: str = Field("127.0.0.1:9092", description="Kafka's HOST:PORT, or several with commas")
    topic_prefix: str = Field(
        "freshrank", pattern=r"^[\w.-]{1,200}$", description="Starts the names of topics and groups"
    )
    partitions: int = Field(6, ge=1, le=4096, description="Of the events topic, when it is created")
    replication: int | None = Field(None, ge=1, description="Of new topics; by default the broker's")
    retention: float = Field(
        30 * DAY, ge=60, description="Seconds after which the learner trims events that snapshots cover"
    )
    history_interval: float = Field(3600, gt=0, description="Most seconds between snapshots of the histories")
    skip_gaps: bool = Field(False, description="Go on when Kafka has dropped messages that were not read")
    kafka_security: Literal["plaintext", "ssl", "sasl_plaintext", "sasl_ssl"] = Field(
        "plaintext", description="Kafka's security protocol"
    )
    sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] = Field(
        "PLAIN", description="How Kafka checks the password"
    )
    sasl_username: str | None = Field(None, description="The user that Kafka knows")
    sasl_password: SecretStr | None = Field(None, description="That user's password")
    kafka_ca_file: str | None = Field(None, description="PEM certificates to trust; by default the system's")
    kafka_cert_file: str | None = Field(None, description="A PEM client certificate for Kafka")
    kafka_key_file: str | None = Field(None, description="That certificate's PEM key, not encrypted")

    @model_validator(mode="after")
    def _agree(self) -> "Settings":
        if self.dim % self.attention_heads:
            raise ValueError(f"attention_heads ({self.attention_heads}) must divide dim ({self.dim})")
        if not self.transact_columns and self.transact_pooling == "none":
            raise ValueError("with transact_pooling none, transact_columns must be at least 1")
        if "mind" not in self.sources:
            raise ValueError("sources must include mind")
        if CONTROL in self.variants:
            raise ValueError(f"the variant {CONTROL} is the ranker setting itself: choose another name")
        if sum(variant.share for variant in self.variants.values()) > 1 + 1e-9:
            raise ValueError("the variants' shares must add up to 1 at most")
        return self

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        # As one source: pydantic would merge the entries of a table that several sources set.
        given = (
            TomlConfigSettingsSource(settings_cls, Path("freshrank.toml"))()
            | env_settings()
            | init_settings()
        )
        return (InitSettingsSource(settings_cls, given),)

    def snapshots_url(self, folder: Path) -> str:
        return self.snapshots or str(folder / "snapshots")

    def shape(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name, f in Settings.model_fields.items() if f.json_schema_extra}

    def layout(self) -> dict[str, Any]:
        """What a snapshot stores of the settings: the shape, and the variants if there are any."""
        return self.shape() | (self.model_dump(include={"variants"}) if self.variants else {})

    def with_layout(self, stored: dict[str, Any]) -> "Settings":
        variants = {name: Variant(**fields) for name, fields in stored.get("variants", {}).items()}
        return self.model_copy(update=stored | {"variants": variants})

    def variants_kept_from(self, stored: "Settings") -> set[str]:
        """Those that keep their weights. Under the same name, another ranker is another model."""
        shared = self.variants.keys() & stored.variants.keys()
        return {name for name in shared if self.variants[name].ranker == stored.variants[name].ranker}

    def shaped_like(self, stored: dict[str, Any]) -> "Settings":
        """These settings for a stored model. Its variants may change, but not its shape."""
        for name in sorted(self.model_fields_set & stored.keys() - {"variants"}):
            if getattr(self, name) != stored[name]:
                raise FreshrankError(
                    f"the stored model has {name}={stored[name]}, not {getattr(self, name)}: "
                    "drop that setting, or learn into another data folder"
                )
        asked = {"variants": self.variants} if "variants" in self.model_fields_set else {}
        return self.with_layout(stored).model_copy(update=asked)


def load_settings(**given: Any) -> Settings:
    """Settings from all sources, or a one-line error that names the first bad one."""
    _refuse_mistyped_variables()
    try:
        return Settings(**given)
    except (SettingsError, tomllib.TOMLDecodeError) as error:
        raise FreshrankError(f"cannot read the settings: {error}") from None
    except ValidationError as error:
        problem = error.errors()[0]
        name = ".".join(map(str, problem["loc"]))
        if problem["type"] != "extra_forbidden":
            raise FreshrankError(f"bad setting {name}".strip() + f": {problem['msg']}") from None
        near = difflib.get_close_matches(name, Settings.model_fields, n=1)
        hint = f"; did you mean {near[0]}?" if near else ""
        raise FreshrankError(f"unknown setting {name}{hint}") from None


def _refuse_mistyped_variables() -> None:
    """Only near misses: other programs, such as Kubernetes, also set variables with this prefix."""
    for variable in os.environ:
        prefix, _, name = variable.lower().partition("_")
        if prefix == "freshrank" and name not in Settings.model_fields:
            for near in difflib.get_close_matches(name, Settings.model_fields, n=1, cutoff=0.8):
                raise FreshrankError(f"unknown setting {variable}; did you mean FRESHRANK_{near.upper()}?")
