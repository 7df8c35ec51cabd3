/* A file that replaces another must be open to the same people, and carry the same attributes. */
#pragma once

/* Whether this process owns the file, or has root's power over its owner. Root in a user namespace
 * has none over a user whom the namespace does not map. */
bool evb_acts_as_owner(const char *path);

/* Gives the file `to` the owner, group, mode, ACL and extended attributes of the file `from`, which
 * is at `path` and which the caller may read and write. At no moment is `to` open to anyone whom
 * `from` keeps out. It may be called again, to catch up with changes to `from`.
 *
 * Only root can give a file away. Anyone else stays the owner of `to`, and its ACL then grants each
 * user what `from` does. Where no ACL can, the call fails. So it does if access depends on a user
 * or group that this user namespace does not map. */
int evb_copy_access(const char *path, int from, int to);
