"""Running any algorithm: the update, the loop, shards and hosts."""
