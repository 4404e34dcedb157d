"""An example in Python."""

from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Annotated

from kastellan import HostError, Outcome, configs, done, metadata, policy, run


@dataclass
class Rule:
    topics: Annotated[str, "A name, in which * stands for any text"]
    configs: Annotated[dict[str, str], "The values that these topics must have"]


@dataclass
class Settings:
    rules: Annotated[list[Rule], "Where two rules set one key, the later wins"]
    enforce: Annotated[bool, "Whether to put drift right, or only to report it"] = False


@policy("topic-configs", grants=["configs"])
def step(settings: Settings) -> Outcome:
    """Keeps topics' configs as their names demand."""
    names = [topic.name for topic in metadata.topics() if not topic.internal and not topic.off_limits]
    keys = {key for rule in settings.rules for key in rule.configs}
    fixed = {}
    for topic, now in configs.of_topics(names, keys).items():
        rules = [rule for rule in settings.rules if fnmatchcase(topic, rule.topics)]
        wanted = {key: value for rule in rules for key, value in rule.configs.items()}
        drift = {key: value for key, value in wanted.items() if key not in now or now[key].value != value}
        remedy = "Set enforce = true."
        if drift and settings.enforce:
            try:
                configs.set_topic(topic, drift)
                fixed[topic], drift = drift, {}
            except HostError as error:
                # One topic's refusal should not keep the others from being put right.
                if error.code not in ("guardrail", "denied", "cluster"):
                    raise
                remedy = error.message
        for key, value in drift.items():
            run.finding(
                "config-drift", f"{topic} {key}", f"{key} of {topic} should be {value}", remedy=remedy
            )
    return done({"fixed": fixed})
