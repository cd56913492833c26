"""Questions about folded stacks, each of which starts with its process's name."""
import math
import re
from collections import Counter
from typing import Callable

from harness import Profile, Stack, Usage


def user_frames(stack: Stack) -> Stack:
    """The frames that are on the user stack itself: not the kernel's, none inlined."""
    return tuple(frame for frame in stack[1:] if not frame.endswith(("_[k]", "_[i]")))


def count(profile: Profile, test: Callable[[Stack], object]) -> int:
    return sum(samples for stack, samples in profile.items() if test(stack))


def only(profile: Profile, test: Callable[[Stack], object]) -> Profile:
    return Counter({stack: n for stack, n in profile.items() if test(stack)})


def reaches_entry(stack: Stack) -> bool:
    """Judged by the frames, and not only by the lack of a mark."""
    frames = user_frames(stack)
    if not frames or frames[0] in ("[truncated]", "[missed]"):
        return False
    # Without symbols, a program's entry is known by its callee, and a thread's or the
    # loader's by its file.
    entry = r"_start$|_dl_start_user$|_*(GI_+)?clone3?$|\[(libc\.so|ld-linux)"
    return bool(re.match(entry, frames[0])) or "__libc_start_main" in "".join(
        frames[1:2]
    )


def whole_share(profile: Profile) -> float:
    """Of the samples with a user stack: a process that is exiting has none."""
    return count(profile, reaches_entry) / count(profile, user_frames)


def broken(profile: Profile) -> list[tuple[Stack, int]]:
    """The commonest stacks that are not whole, for a failure's message."""
    return only(profile, lambda s: user_frames(s) and not reaches_entry(s)).most_common(
        5
    )


def assert_all_kept(kept: int, usage: Usage, hz: int) -> None:
    """Within 1% of the samples due for the CPU time that the kernel accounted.

    Sharing a CPU blurs that figure. Each turn gains or loses part of a period by
    chance, with a deviation of at most half a sample; and the kernel charges the
    microseconds between a wakeup and its switch to the task that was woken.
    """
    due = usage.cpu_seconds * hz
    blur = 2 * math.sqrt(min(usage.switches, due)) + usage.switches * 20e-6 * hz
    assert abs(kept - due) <= 0.01 * due + blur, f"kept {kept} of {due:.0f}: {usage}"


def is_named(stack: Stack) -> bool:
    """Marks such as [truncated] are no frames."""
    return not any(re.match(r"\[(?!truncated\]).*\](_\[.\])?$", f) for f in stack[1:])


def uncut(profile: Profile) -> Profile:
    """A profd that is behind drops copies of stacks, and marks those samples."""
    return only(profile, lambda stack: "[truncated]" not in stack)


def share(profile: Profile, test: Callable[[Stack], object]) -> float:
    return count(profile, test) / profile.total()


def having(profile: Profile, text: str) -> Profile:
    """The stacks with a frame that contains text. There must be some."""
    found = only(profile, lambda stack: any(text in frame for frame in stack[1:]))
    assert found, f"no {text} in {profile.most_common(5)}"
    return found


def in_generated_code(profile: Profile) -> Profile:
    """Until it execs, a process is a copy of the test and has its Python frames."""
    return having(only(profile, lambda stack: "python" not in stack[0]), "_[j]")


def assert_mostly(profile: Profile, pattern: str, least: float = 0.99) -> None:
    """That share of the samples has the pattern in its user frames, joined by ;."""
    others = only(profile, lambda s: not re.search(pattern, ";".join(user_frames(s))))
    assert others.total() <= (1 - least) * profile.total(), others.most_common(5)
    assert profile
