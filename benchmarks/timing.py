"""How every benchmark here takes a time and prints a table."""

import time
from collections.abc import Callable, Iterable, Mapping

ROUNDS, ROUND_SECONDS, REST_SECONDS = 9, 0.06, 0.15


def best_times(steps: Mapping[str, Callable[[], object]]) -> dict[str, float]:
    """Seconds per call of each. They take turns, and each keeps its best round, since noise only ever adds time."""
    best = dict.fromkeys(steps, float("inf"))
    for _ in range(ROUNDS):
        for name, step in steps.items():
            time.sleep(REST_SECONDS)  # the threads of the library before are still spinning
            calls, began = 0, time.perf_counter()
            while (spent := time.perf_counter() - began) < ROUND_SECONDS:
                step()
                calls += 1
            best[name] = min(best[name], spent / calls)
    return best


def time_once(action: Callable[[], object]) -> float:
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def figure(number: float) -> str:
    """Three significant digits are more than the noise allows."""
    return f"{float(f'{number:.3g}'):,g}" if number < 1e5 else f"{float(f'{number:.3g}'):,.0f}"


def speed_up(theirs: float, ours: float) -> str:
    return f"{theirs / ours:.{1 if theirs < 10 * ours else 0}f}×"


def print_table(title: str, header: list[str], rows: Iterable[list[str]]) -> None:
    print(f"\n{title}\n\n| {' | '.join(header)} |\n|---|{'---:|' * (len(header) - 1)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)
