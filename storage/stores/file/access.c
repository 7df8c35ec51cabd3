/* An ACL is handled as the attribute that holds it, like the file's other attributes. libacl would
 * take as many lines, and knows nothing of the ACLs of NFS. */
#include "storage/stores/file/access.h"

#include "core/error.h"
#include "storage/stores/posix.h"

#include <stdlib.h>
#include <sys/xattr.h>
#include <unistd.h>

/* Linux allows no more than this for an attribute's value, or for a file's list of names. */
enum { ATTRIBUTE_MAX = 64 << 10 };

enum { USUAL_OVERFLOW_ID = 65534 };

/* An ACL is the value of this attribute: a version, then entries in order of tag and id. */
#define ACL_NAME "system.posix_acl_access"
enum { ACL_VERSION = 2, NO_ID = -1 };
enum tag { OWNER = 1, USER = 2, OWNING_GROUP = 4, GROUP = 8, MASK = 16, OTHERS = 32 };

struct entry {
    uint16_t tag, rights; /* rights are R_OK, W_OK and X_OK */
    uint32_t id;
};

struct acl {
    uint32_t version;
    /* With room to name the old owner and the old group, and for a mask. */
    struct entry entries[ATTRIBUTE_MAX / sizeof(struct entry) + 3];
    uint32_t count; /* not stored */
};

/* Too large for the stack of a caller's thread. */
struct copy {
    int from, to;
    char names[ATTRIBUTE_MAX], wanted[ATTRIBUTE_MAX], present[ATTRIBUTE_MAX];
    struct acl acl; /* of `from` */
};

/* ---- Extended attributes ---- */

static int fail_on(const char *action, const char *name)
{
    int code = errno;
    return evb_fail(-code, "cannot %s %s: %s", action, name, strerror(code));
}

/* Returns its size, or -ENODATA if the file has no such attribute. */
static int read_attribute(int fd, const char *name, void *value)
{
    ssize_t size = fgetxattr(fd, name, value, ATTRIBUTE_MAX);
    if (size >= 0)
        return (int)size;
    return errno == ENODATA || errno == ENOTSUP ? -ENODATA : fail_on("read its attribute", name);
}

/* An attribute that is right already is left alone: SELinux labels each new file, and may refuse to
 * let us set even the same label. */
static int copy_attribute(struct copy *copy, const char *name)
{
    int wanted = read_attribute(copy->from, name, copy->wanted);
    if (wanted != -ENODATA)
        TRY(wanted);
    int present = read_attribute(copy->to, name, copy->present);
    if (present != -ENODATA)
        TRY(present);
    if (wanted == present && (wanted < 0 || memcmp(copy->wanted, copy->present, wanted) == 0))
        return 0;
    int result = wanted < 0 ? fremovexattr(copy->to, name)
                            : fsetxattr(copy->to, name, copy->wanted, wanted, 0);
    return result < 0 ? fail_on("give a new file the same attribute", name) : 0;
}

/* Every kind of ACL, such as that of NFS, is an attribute whose name begins so. */
static bool is_acl(const char *name)
{
    return strncmp(name, "system.", strlen("system.")) == 0;
}

/* The kernel's own checksums of a file would be wrong for any other. */
static bool is_checksum(const char *name)
{
    return strcmp(name, "security.ima") == 0 || strcmp(name, "security.evm") == 0;
}

/* Copies either the ACLs or the rest. The names of both files count, since a new file is born with
 * its folder's default ACL, which the old one may not have. */
static int copy_attributes(struct copy *copy, bool acls)
{
    const int files[] = {copy->to, copy->from};
    for (size_t i = 0; i < 2; i++) {
        ssize_t size = flistxattr(files[i], copy->names, sizeof copy->names);
        if (size < 0 && errno != ENOTSUP)
            return evb_fail_errno("list its attributes");
        for (ssize_t at = 0; at < size; at += (ssize_t)strlen(copy->names + at) + 1)
            if (is_acl(copy->names + at) == acls && !is_checksum(copy->names + at))
                TRY(copy_attribute(copy, copy->names + at));
    }
    return 0;
}

/* ---- The same access under another owner or group ---- */

static struct entry *find(struct acl *acl, enum tag tag, uint32_t id)
{
    for (size_t i = 0; i < acl->count; i++)
        if (acl->entries[i].tag == tag && acl->entries[i].id == id)
            return &acl->entries[i];
    return NULL;
}

/* An entry that was missing is added, with no rights. */
static uint16_t *rights_of(struct acl *acl, enum tag tag, uint32_t id)
{
    struct entry *entry = find(acl, tag, id);
    if (!entry) {
        entry = &acl->entries[acl->count++];
        *entry = (struct entry){tag, 0, id};
    }
    return &entry->rights;
}

static int compare_entries(const void *left, const void *right)
{
    const struct entry *a = left, *b = right;
    return a->tag != b->tag ? a->tag - b->tag : (a->id > b->id) - (a->id < b->id);
}

/* The rights that are in force: the mask is applied, so that widening it later grants nothing. */
static int read_rights(int fd, mode_t mode, struct acl *acl)
{
    /* Linux goes by the mode alone if its group bits, which are the mask, are all clear. */
    int size = mode & S_IRWXG ? read_attribute(fd, ACL_NAME, acl) : -ENODATA;
    uint16_t group_bits = mode >> 3 & 7;
    if (size == -ENODATA) {
        acl->version = ACL_VERSION;
        acl->count = 0;
        *rights_of(acl, OWNER, NO_ID) = mode >> 6 & 7;
        *rights_of(acl, OWNING_GROUP, NO_ID) = group_bits;
        *rights_of(acl, OTHERS, NO_ID) = mode & 7;
        return 0;
    }
    TRY(size);
    acl->count = size / sizeof(struct entry);
    for (size_t i = 0; i < acl->count; i++)
        if (acl->entries[i].tag & (USER | OWNING_GROUP | GROUP))
            acl->entries[i].rights &= group_bits;
    return 0;
}

/* The new file belongs to group `made`, so the ACL must name the `old` group. Unless it names
 * `made` already, that group's members had the rights of others, and get those. But if some group
 * has fewer rights than others, a member of both would gain, and no ACL can prevent it. */
static int change_group(struct acl *acl, gid_t old, gid_t made)
{
    const struct entry *named = find(acl, GROUP, made);
    uint16_t rights = named ? named->rights : *rights_of(acl, OTHERS, NO_ID);
    for (size_t i = 0; !named && i < acl->count; i++)
        if (acl->entries[i].tag & (OWNING_GROUP | GROUP) && rights & ~acl->entries[i].rights)
            return evb_fail(-EPERM,
                            "cannot give a new file the same access: this user is not in "
                            "its group, %u, and it denies a group what it allows others",
                            old);
    uint16_t *owning = rights_of(acl, OWNING_GROUP, NO_ID);
    *rights_of(acl, GROUP, old) |= *owning;
    *owning = rights;
    return 0;
}

/* Gives the new file an ACL that grants the old owner and group what they had. */
static int grant_by_acl(struct copy *copy, const char *path, const struct stat *old,
                        const struct stat *made)
{
    struct acl *acl = &copy->acl;
    if (made->st_gid != old->st_gid)
        TRY(change_group(acl, old->st_gid, made->st_gid));
    if (made->st_uid != old->st_uid) {
        uint16_t *owner = rights_of(acl, OWNER, NO_ID);
        *rights_of(acl, USER, old->st_uid) = *owner;
        *owner = R_OK | W_OK | (faccessat(AT_FDCWD, path, X_OK, AT_EACCESS) == 0 ? X_OK : 0);
    }
    uint16_t *mask = rights_of(acl, MASK, NO_ID);
    for (size_t i = 0; i < acl->count; i++)
        *mask |= acl->entries[i].rights;
    qsort(acl->entries, acl->count, sizeof *acl->entries, compare_entries);
    size_t size = sizeof acl->version + acl->count * sizeof *acl->entries;
    if (fsetxattr(copy->to, ACL_NAME, acl, size, 0) < 0)
        return evb_fail_errno("give a new file the ACL that would keep its owner's and its group's "
                              "access");
    return 0;
}

/* If everyone has the same rights, it does not matter who the owner is. */
static bool treats_all_alike(const struct acl *acl, mode_t mode)
{
    return (mode & 0777) == (mode & 7) * 0111 && acl->count == 3; /* so it names nobody */
}

/* ---- Users and groups that a user namespace does not map ---- */

/* Linux allows O_NOATIME only to the owner, and to whoever has power over the owner. */
bool evb_acts_as_owner(const char *path)
{
    int fd = open(path, O_RDONLY | O_NOATIME | O_NONBLOCK | O_CLOEXEC);
    if (fd >= 0)
        close(fd);
    return fd >= 0;
}

/* The last number on the first line of a file in /proc. */
static unsigned long read_number(const char *path, unsigned long otherwise)
{
    char text[64];
    evb_read_proc(path, text, sizeof text);
    text[strcspn(text, "\n")] = '\0';
    const char *space = strrchr(text, ' ');
    return *text ? strtoul(space ? space : text, NULL, 10) : otherwise;
}

/* stat() shows every unmapped ID as the overflow ID, which a rootless container also gives to its
 * own "nobody". Outside a namespace, the map is one range of all IDs. */
static bool may_be_unmapped(uint32_t id, const char *overflow, const char *map)
{
    return id == read_number(overflow, USUAL_OVERFLOW_ID) && read_number(map, 0) != UINT32_MAX;
}

static int refuse_unmapped(const char *whom)
{
    return evb_fail(-EPERM,
                    "cannot give a new file the same access: this user namespace does not map %s",
                    whom);
}

/* An unmapped owner or group can neither be given the new file nor be named in its ACL. If nobody's
 * access depends on it, the new file keeps its own: `wanted` is changed to say so. */
static int replace_unmapped(const struct acl *acl, const char *path, struct stat *wanted,
                            const struct stat *made)
{
    bool groups_matter = false;
    for (const struct entry *entry = acl->entries; entry < acl->entries + acl->count; entry++) {
        if (entry->tag & (USER | GROUP) && entry->id == (uint32_t)NO_ID)
            return refuse_unmapped("a user or group in its ACL");
        if (entry->tag & (OWNING_GROUP | GROUP))
            groups_matter |= entry->rights != (wanted->st_mode & S_IRWXO);
    }
    if (may_be_unmapped(wanted->st_uid, "/proc/sys/kernel/overflowuid", "/proc/self/uid_map") &&
        !evb_acts_as_owner(path)) {
        if (!treats_all_alike(acl, wanted->st_mode))
            return refuse_unmapped("its owner");
        wanted->st_uid = made->st_uid;
        wanted->st_mode &= ~S_ISUID;
    }
    if (may_be_unmapped(wanted->st_gid, "/proc/sys/kernel/overflowgid", "/proc/self/gid_map")) {
        if (groups_matter)
            return refuse_unmapped("its group");
        wanted->st_gid = made->st_gid;
        wanted->st_mode &= ~S_ISGID;
    }
    return 0;
}

/* ---- The whole ---- */

/* The order keeps `to` shut until it has its owner and group, and sets the mode only when no
 * inherited ACL is left for the mode's group bits to bring into force. */
static int copy_access(struct copy *copy, const char *path)
{
    struct stat old, made;
    if (fstat(copy->from, &old) < 0 || fstat(copy->to, &made) < 0)
        return evb_fail_errno("read its owner and mode");
    TRY(read_rights(copy->from, old.st_mode, &copy->acl));
    TRY(replace_unmapped(&copy->acl, path, &old, &made));
    /* A file system with one mode for all files, such as FAT, refuses. The end checks the mode. */
    if (fchmod(copy->to, S_IRUSR | S_IWUSR) < 0 && errno != EPERM && errno != ENOTSUP)
        return evb_fail_errno("make a new file private");
    TRY(copy_attributes(copy, false));
    if ((made.st_gid != old.st_gid && fchown(copy->to, -1, old.st_gid) < 0 && errno != EPERM) ||
        (made.st_uid != old.st_uid && fchown(copy->to, old.st_uid, -1) < 0 && errno != EPERM) ||
        fstat(copy->to, &made) < 0)
        return evb_fail_errno("give a new file the same owner");

    bool same_owners = made.st_uid == old.st_uid && made.st_gid == old.st_gid;
    if (!same_owners && !treats_all_alike(&copy->acl, old.st_mode))
        return grant_by_acl(copy, path, &old, &made);
    TRY(copy_attributes(copy, true));
    /* The set-user-ID and set-group-ID bits would lend out the rights of the new owners. */
    mode_t mode = old.st_mode & (same_owners ? 07777 : 0777);
    if (fstat(copy->to, &made) < 0 ||
        ((made.st_mode & 07777) != mode && fchmod(copy->to, mode) < 0))
        return evb_fail_errno("give a new file the same mode");
    return 0;
}

int evb_copy_access(const char *path, int from, int to)
{
    struct copy *copy = malloc(sizeof *copy);
    if (!copy)
        return evb_no_memory();
    copy->from = from;
    copy->to = to;
    int result = copy_access(copy, path);
    free(copy);
    return result;
}
