// Times a hash set of 64-bit digests, grown from empty. For example: echo | sets -k digest absl
//
// Keys that are not digests yet are hashed with XXH3, as everbloom hashes them.
extern "C" {
#include "measure.h"
}

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <absl/container/flat_hash_set.h>
#include <boost/unordered/unordered_flat_set.hpp>
#include <err.h>

#include <string>

namespace
{

using word = std::uint64_t;

// A digest is random already, so the sets are spared hashing it again.
struct identity {
    using is_avalanching = std::true_type;
    std::size_t operator()(word digest) const
    {
        return digest;
    }
};

using absl_set = absl::flat_hash_set<word, identity>;
using boost_set = boost::unordered_flat_set<word, identity>;

workload work;

// Of the two sets, only Abseil's lets a caller with many digests fetch their memory ahead.
template <class Set, class Call> void for_each(void *self, const key_set *keys, Call call)
{
    constexpr std::size_t ahead = 16;
    Set &set = *static_cast<Set *>(self);
    const std::size_t count = keys->count;
    if (work.kind != KEY_DIGEST) {
        for (std::size_t i = 0; i < count; i++)
            call(set, XXH3_64bits(keys->keys[i].data, keys->keys[i].size), i);
        return;
    }
    const auto *digests = reinterpret_cast<const evb_digest *>(keys->bytes);
    for (std::size_t i = 0; i < count; i++) {
        if constexpr (std::is_same_v<Set, absl_set>)
            if (i + ahead < count)
                set.prefetch(digests[i + ahead].low);
        call(set, digests[i].low, i);
    }
}

template <class Set> subject describe()
{
    subject calls{};
    calls.create = [](const workload *) -> void * { return new Set; };
    calls.add = [](void *self, const key_set *keys) {
        for_each<Set>(self, keys, [](Set &set, word digest, std::size_t) { set.insert(digest); });
    };
    calls.contains = [](void *self, const key_set *keys, std::uint8_t *results) {
        for_each<Set>(self, keys, [=](Set &set, word digest, std::size_t i) {
            results[i] = set.contains(digest);
        });
    };
    calls.remove = [](void *self, const key_set *keys) {
        for_each<Set>(self, keys, [](Set &set, word digest, std::size_t) { set.erase(digest); });
    };
    // A slot has the digest, and a byte of it again for the search.
    calls.bits = [](void *self) { return 72.0 * static_cast<Set *>(self)->bucket_count(); };
    calls.destroy = [](void *self) { delete static_cast<Set *>(self); };
    return calls;
}

} // namespace

int main(int argc, char **argv)
{
    std::string name = read_options(argc, argv, 1, "absl|boost", &work)[0];
    if (name != "absl" && name != "boost")
        errx(2, "%s: the set is absl or boost", name.c_str());
    subject calls = name == "absl" ? describe<absl_set>() : describe<boost_set>();
    generate_keys(&work);
    measure(&calls, &work, name.c_str());
}
