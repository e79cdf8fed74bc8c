"""Results as Markdown tables."""

from collections.abc import Iterable, Mapping, Sequence

from benchmarks.case import MB
from benchmarks.results import PeerResult, Result


def markdown(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Return a table, padded so that it reads well in a terminal too."""
    lines = [header, *rows]
    if len(lines) == 1:
        return "Not measured."
    widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def figure(value: float) -> str:
    """Return a number to three digits, never with an exponent."""
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}".rstrip(".")


def duration(seconds: float, runs: int | None = None) -> str:
    """Return a time with its unit, and a dagger if it is that of a single run."""
    unit, size = ("s", 1.0) if seconds >= 1 else ("ms", 1e-3) if seconds >= 1e-3 else ("µs", 1e-6)
    return f"{figure(seconds / size)} {unit}" + (" †" if runs == 1 else "")


def megabytes(size: int | None) -> str:
    """Return a size in MB, or nothing if it was not measured."""
    return "" if size is None else f"{size / MB:,.0f} MB"


def speed(results: Iterable[Result]) -> str:
    """Tabulate what each job takes, with a line for each of its peers."""
    rows = []
    for result in results:
        limit = f"{result.limit_seconds / result.seconds:.0%}" if result.limit_seconds else ""
        serial = f"{serial_share(result):.0%}" if result.machine["threads"] > 1 else ""
        ours = [result.title, _cost(result), serial, limit]
        for peer in result.peers:
            rows.append([*ours, peer.name, _cost(peer), f"{figure(result.ratio(peer))}×"])
            ours = [""] * len(ours)
        if (alone := result.one_thread_seconds) is not None:
            gain = f"{figure(alone / result.seconds)}×"
            rows.append([*ours, "eqk on one thread", duration(alone), gain])
        elif not result.peers:
            rows.append([*ours, "", "", ""])
    return markdown(["Job", "eqk", "Serial", "Of limit", "Peer", "It takes", "Ratio"], rows)


def _cost(result: Result | PeerResult) -> str:
    time = duration(result.seconds, result.runs)
    return time if result.memory is None else f"{time}, {megabytes(result.memory)}"


def headline(results: Iterable[tuple[str, Result]]) -> str:
    """Tabulate a few jobs under short titles, each against the fastest other tool."""
    rows = []
    for title, result in results:
        peer = min(result.rivals, key=lambda rival: rival.seconds, default=None)
        against = "" if peer is None else f"{figure(result.ratio(peer))}× {peer.name.split()[0]}"
        rows.append([title, duration(result.seconds), against])
    return markdown(["Job", "eqk", "Speed-up"], rows)


def serial_share(result: Result) -> float:
    """Return the part of a job's processor time during which the other threads were idle.

    With serial time s and parallel time q on p threads, the clock shows s + q/p and the
    processor s + q.
    """
    count = result.machine["threads"]
    serial = (count * result.seconds - result.cpu_seconds) / (count - 1)
    return min(1.0, max(0.0, serial / result.cpu_seconds))


def sweep(results: Mapping[tuple[int, str], Result]) -> str:
    """Tabulate eqk's time and ratio to NumPy by number of columns and form of input."""

    def cell(width: int, form: str) -> str:
        if (result := results.get((width, form))) is None:
            return ""
        return f"{figure(result.ratio(result.peers[0]))}× ({duration(result.seconds, result.runs)})"

    forms = list(dict.fromkeys(form for _, form in results))
    widths = sorted({width for width, _ in results})
    rows = [[f"{width:,}", *(cell(width, form) for form in forms)] for width in widths]
    return markdown(["M", *forms], rows)


def hardware(results: Sequence[Result]) -> str:
    """Tabulate where the results were measured. Several runs give a list or a range."""

    def listed(key: str) -> str:
        return "; ".join(dict.fromkeys(str(result.machine[key]) for result in results))

    def spanned(key: str) -> str:
        rates = [result.machine[key] / 1e9 for result in results]
        return " to ".join(dict.fromkeys(figure(rate) for rate in (min(rates), max(rates))))

    rows = [
        ["Processor", listed("processor")],
        ["Threads", listed("threads")],
        ["`dgemm`", f"{spanned('flop_rate')} GFLOP/s"],
        ["Memory reads", f"{spanned('bandwidth')} GB/s"],
        ["eqk's kernels", listed("kernels")],
        ["eqk's commit", listed("commit")],
        ["Software", listed("software")],
    ]
    return markdown(["Item", "Value"], rows)
