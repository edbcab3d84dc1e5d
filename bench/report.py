"""The results of a benchmark run, as tables and as a chart."""

import statistics
from dataclasses import dataclass, field

OURS = "tensordb"
MEAN_TARGET, ROW_TARGET = 10, 2  # times as fast as the fastest peer
DD_TARGET = 1.15  # times as long as dd


@dataclass
class Results:
    """Times are in seconds and sizes in bytes, by row or tensor and then by system."""

    times: dict[str, dict[str, float]] = field(default_factory=dict)
    in_memory: dict[str, float] = field(default_factory=dict)
    memory: dict[str, int] = field(default_factory=dict)
    sizes: dict[str, dict[str, int]] = field(default_factory=dict)
    plain: dict[str, int] = field(default_factory=dict)  # bytes, or a sparse tensor's entries
    matmul: dict[str, float] = field(default_factory=dict)
    dd: float | None = None  # on the bytes that the dense ingest writes

    def peers(self, row: str) -> list[str]:
        return sorted(set(self.times[row]) - {OURS}, key=self.times[row].__getitem__)

    def ratios(self) -> dict[str, float]:
        return {
            row: times[self.peers(row)[0]] / times[OURS]
            for row, times in self.times.items()
            if self.peers(row)
        }


def milliseconds(seconds: float | None) -> str:
    return "" if seconds is None else f"{float(f'{seconds * 1e3:.3g}'):g}"


def missed(is_met: bool) -> str:
    return "" if is_met else " (missed)"


def print_rows(results: Results) -> None:
    ratios = results.ratios()
    print("| Row | tensordb, ms | Fastest peer, ms | Ratio | In RAM, ms | Peak, MiB |")
    print("|---|--:|---|--:|--:|--:|")
    for row, times in results.times.items():
        peer = ratio = ""
        if row in ratios:
            name = results.peers(row)[0]
            peer = f"{name}: {milliseconds(times[name])}"
            ratio = f"{ratios[row]:.1f}x{missed(ratios[row] >= ROW_TARGET)}"
        print(
            f"| {row} | {milliseconds(times[OURS])} | {peer} | {ratio} "
            f"| {milliseconds(results.in_memory.get(row))} | {results.memory[row] >> 20} |"
        )


def print_targets(results: Results) -> None:
    print("\n| | Measured | Target |\n|---|--:|--:|")
    if ratios := results.ratios():
        mean, lowest = statistics.geometric_mean(ratios.values()), min(ratios.values())
        print(f"| Geometric mean | {mean:.1f}x | {MEAN_TARGET}x{missed(mean >= MEAN_TARGET)} |")
        if decoded := [ratio for row, ratio in ratios.items() if "summaries" not in row]:
            mean = statistics.geometric_mean(decoded)
            print(f"| The same without the rows that summaries answer | {mean:.1f}x | |")
        print(f"| Lowest row | {lowest:.1f}x | {ROW_TARGET}x{missed(lowest >= ROW_TARGET)} |")
    if results.dd:
        ratio = results.times["ingest `a`"][OURS] / results.dd
        print(
            f"| Ingest's time over that of `dd` on its bytes, {milliseconds(results.dd)} ms "
            f"| {ratio:.2f} | {DD_TARGET}{missed(ratio <= DD_TARGET)} |"
        )


def print_sizes(results: Results) -> None:
    print("\n| | tensordb | Peers |\n|---|--:|---|")
    for name, sizes in results.sizes.items():
        plain = results.plain[name]
        figures = {
            who: f"{size / plain if name == 's' else plain / size:.2f}"
            for who, size in sorted(sizes.items(), key=lambda item: item[1])
        }
        title = "Bytes for an entry" if name == "s" else "Compression"
        print_figures(f"{title} of `{name}`", figures)
    if results.matmul:
        figures = {who: milliseconds(seconds) for who, seconds in results.matmul.items()}
        print_figures("Product of two float32 matrices, ms", figures)


def print_figures(title: str, figures: dict[str, str]) -> None:
    peers = "; ".join(f"{who}: {figure}" for who, figure in figures.items() if who != OURS)
    print(f"| {title} | {figures[OURS]} | {peers} |")


def print_report(results: Results) -> None:
    print_rows(results)
    print_targets(results)
    print_sizes(results)


def save_chart(results: Results, path: str) -> None:
    import matplotlib.pyplot as plt

    ratios = results.ratios()
    plt.rcParams["svg.fonttype"] = "none"
    figure, axes = plt.subplots(figsize=(8, 0.3 * len(ratios) + 1), layout="constrained")
    rows = [row.replace("`", "") for row in ratios]
    bars = axes.barh(rows, list(ratios.values()), color="#3b6ea5")
    axes.axvline(1, color="black", linewidth=0.8)
    axes.bar_label(bars, [f"{ratio:.1f}x" for ratio in ratios.values()], padding=3)
    axes.set(xscale="log", xlim=(0.5, 2 * max(ratios.values())), xlabel="times the fastest peer")
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, metadata={"Date": None} if path.endswith(".svg") else None)
