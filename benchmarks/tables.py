"""Results as Markdown tables."""

from collections.abc import Iterable, Mapping, Sequence

from benchmarks.case import MB
from benchmarks.results import Result

MANY_CORES = 64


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
    """Tabulate times and ratios, one line a peer."""
    rows = []
    for result in results:
        share = f"{result.limit_seconds / result.seconds:.0%}" if result.limit_seconds else ""
        ours = [result.title, duration(result.seconds, result.runs), share]
        if not result.peers:
            rows.append([*ours, "", "", ""])
        for peer in result.peers:
            theirs = [
                peer.name,
                duration(peer.seconds, peer.runs),
                f"{figure(result.ratio(peer))}×",
            ]
            rows.append(ours + theirs)
            ours = ["", "", ""]
    return markdown(["Job", "eqk", "Share of limit", "Peer", "Its time", "Ratio"], rows)


def headline(results: Iterable[tuple[Result, str]]) -> str:
    """Tabulate a few jobs, each with what its data are, against the other tools."""
    rows = []
    for result, data in results:
        ratios = "; ".join(f"{figure(result.ratio(peer))}× {peer.name}" for peer in result.rivals)
        rows.append([result.title, data, duration(result.seconds), ratios])
    return markdown(["Job", "Data", "eqk", "Speed-up"], rows)


def memory(results: Iterable[Result]) -> str:
    """Tabulate peak memory beyond input and output."""
    rows = []
    for result in results:
        if result.memory is None:
            continue
        peers = [peer for peer in result.peers if peer.memory is not None]
        theirs = "; ".join(f"{peer.name}: {megabytes(peer.memory)}" for peer in peers)
        rows.append([result.title, megabytes(result.memory), theirs])
    return markdown(["Job", "eqk", "Peers"], rows)


def serial_share(result: Result) -> float:
    """Return the part of a job's processor time during which the other threads were idle.

    With serial time s and parallel time q on p threads, the clock shows s + q/p and the
    processor s + q.
    """
    count = result.machine["threads"]
    serial = (count * result.seconds - result.cpu_seconds) / (count - 1)
    return min(1.0, max(0.0, serial / result.cpu_seconds))


def threads(results: Iterable[Result]) -> str:
    """Tabulate the gain from threads, and Amdahl's bound on it for a large machine."""
    rows = []
    for result in results:
        if result.machine["threads"] < 2:
            continue
        alone, share = result.one_thread_seconds, serial_share(result)
        rows.append(
            [
                result.title,
                "" if alone is None else duration(alone),
                duration(result.seconds),
                "" if alone is None else f"{figure(alone / result.seconds)}×",
                f"{share:.1%}",
                f"{1 / (share + (1 - share) / MANY_CORES):.0f}×",
            ]
        )
    header = ["Job", "One thread", "All threads", "Gain", "Serial share"]
    return markdown([*header, f"Bound on {MANY_CORES} cores"], rows)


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
