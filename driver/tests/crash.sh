#!/bin/sh
# Stands in for a worker in which LLVM dies.
echo "LLVM ERROR: Cannot select" >&2
kill -KILL $$
