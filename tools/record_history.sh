#!/usr/bin/env bash
# Push the results of `make bench` as one more commit on origin's benchmark-history branch.
# `git log -p origin/benchmark-history -- fit_narrow.json` then shows one job over time.
set -euo pipefail

branch=benchmark-history
history=$(mktemp -d)

if git ls-remote --exit-code --heads origin "$branch" >/dev/null; then
  git fetch --quiet origin "$branch"
  parent=$(git rev-parse FETCH_HEAD)
else
  parent=$(git commit-tree -m "Start the benchmark history" "$(git mktree </dev/null)")
fi

git worktree add --quiet --detach "$history" "$parent"
trap 'git worktree remove --force "$history"' EXIT
cp .benchmarks/scale-1/*.json "$history"
git -C "$history" add .
git -C "$history" commit --quiet -m "Record the benchmarks of $(git rev-parse --short HEAD)"
git -C "$history" push --quiet origin "HEAD:refs/heads/$branch"
