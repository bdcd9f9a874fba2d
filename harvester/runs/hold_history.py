"""What a task's runs have held, and what the owner has decided on it."""

from harvester.sync.results import PlannedStep, RunOptions
from harvester.task_store import TaskStore
from sheaf.errors import BadInput


class HoldHistory:
    def __init__(self, task_store: TaskStore) -> None:
        self._task_store = task_store

    def decided_by(self, options: RunOptions, name: str) -> list[PlannedStep]:
        """The held steps that the options confirm or keep. Nobody has seen what later runs hold."""
        decides = options.confirm or options.keep
        if (options.shown or options.only) and not decides:
            raise BadInput("shown and only name what to decide on, so each needs confirm or keep.")
        if (options.keep or options.release) and (
            options.confirm + options.keep + options.release + options.dry_run > 1
        ):
            raise BadInput("keep and release exclude each other, and also confirm and dry_run.")
        id = decides and (options.shown or self._task_store.announced_hold(name))
        if not id:
            return []
        if (run := self._task_store.run(id)).task != name:
            raise BadInput(f"The run {id} is not one of the task {name}.")
        return [step for step in run.plan if not options.only or step.id in options.only]

    def pending(self, name: str) -> list[PlannedStep]:
        """What the last run held, less what the owner has kept since."""
        last = self._task_store.last_run(name)
        if not (last and last.held):
            return []
        kept = self._task_store.task_state(name).kept
        plan = self._task_store.run(last.id).plan
        return [step for step in plan if kept.get(step.id) is not step.replaced]

    def kept(self, name: str) -> list[PlannedStep]:
        kept = self._task_store.task_state(name).kept if name in self._task_store else {}
        return [PlannedStep("held", "", id, replaced) for id, replaced in kept.items()]

    def keep(self, name: str, steps: list[PlannedStep]) -> None:
        kept = self._task_store.task_state(name).kept
        kept |= {step.id: step.replaced for step in steps if step.id}
        self._task_store.amend(name, kept=kept)
