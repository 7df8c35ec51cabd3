// Times Boost.Bloom's bulk calls on one case. For example: echo | boost -p 1e-3 -b 17.3 xxh3
//
// Unless a configuration is named, all that reach the rate within the limit of bits per key have
// a trial, and the fastest at adding and looking up together is measured.
extern "C" {
#include "measure.h"
}

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <boost/bloom.hpp>
#include <err.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <string>
#include <string_view>
#include <vector>

namespace
{

using namespace boost::bloom;
using word = std::uint64_t;

struct default_hash {
    using is_avalanching = boost::hash_is_avalanching<boost::hash<std::string_view>>;
    std::size_t operator()(const evb_key &key) const
    {
        return boost::hash<std::string_view>()({static_cast<const char *>(key.data), key.size});
    }
};

struct xxh3_hash {
    using is_avalanching = std::true_type;
    std::size_t operator()(const evb_key &key) const
    {
        return XXH3_64bits(key.data, key.size);
    }
    std::size_t operator()(word key) const
    {
        return XXH3_64bits(&key, sizeof key);
    }
};

struct configuration {
    std::string name;
    subject calls;
    std::size_t (*bits_for)(const workload &work);
    boost::span<unsigned char> (*cells)(void *filter);
};

// Integers reach Boost as a plain array, as its users would pass them.
template <class Key> const Key *first_of(const key_set *set)
{
    if constexpr (std::is_same_v<Key, word>)
        return reinterpret_cast<const word *>(set->bytes);
    else
        return set->keys;
}

// Boost finds the size by a search, which is done once and so stays out of the timing.
template <class Filter> std::size_t bits_for(const workload &work)
{
    static std::size_t bits = Filter::capacity_for(work.count, work.fpr);
    return bits;
}

template <class Filter> configuration describe(const char *name)
{
    using key = typename Filter::value_type;
    subject calls{};
    calls.create = [](const workload *work) -> void * {
        return new Filter(bits_for<Filter>(*work));
    };
    calls.add = [](void *self, const key_set *set) {
        static_cast<Filter *>(self)->insert(first_of<key>(set), first_of<key>(set) + set->count);
    };
    calls.contains = [](void *self, const key_set *set, std::uint8_t *results) {
        const key *first = first_of<key>(set);
        static_cast<Filter *>(self)->may_contain(
            first, first + set->count,
            [=](const key &each, bool in) { results[&each - first] = in; });
    };
    calls.bits = [](void *self) { return double(static_cast<Filter *>(self)->capacity()); };
    calls.destroy = [](void *self) { delete static_cast<Filter *>(self); };
    return {name, calls, bits_for<Filter>,
            [](void *self) { return static_cast<Filter *>(self)->array(); }};
}

// Every family of subfilter, around its best number of bits for rates of 1e-3 and 1e-6. A name is
// "subarrays per key, subfilter, stride".
template <class Key, class Hash> std::vector<configuration> configurations()
{
#define ONE(...) describe<filter<Key, __VA_ARGS__, Hash>>(#__VA_ARGS__)
    return {
        ONE(1, fast_multiblock32<7>, 1),     ONE(1, fast_multiblock32<8>, 0),
        ONE(1, fast_multiblock32<8>, 1),     ONE(1, fast_multiblock32<11>, 1),
        ONE(1, fast_multiblock32<16>, 0),    ONE(1, fast_multiblock32<16>, 1),
        ONE(1, fast_multiblock32<20>, 1),    ONE(2, fast_multiblock32<7>, 1),
        ONE(2, fast_multiblock32<8>, 0),     ONE(2, fast_multiblock32<8>, 1),
        ONE(3, fast_multiblock32<8>, 0),     ONE(1, fast_multiblock64<6>, 1),
        ONE(1, fast_multiblock64<8>, 0),     ONE(1, fast_multiblock64<8>, 1),
        ONE(1, fast_multiblock64<14>, 1),    ONE(1, fast_multiblock64<16>, 0),
        ONE(2, fast_multiblock64<8>, 0),     ONE(1, multiblock<word, 6>, 0),
        ONE(1, multiblock<word, 8>, 0),      ONE(1, multiblock<word, 16>, 0),
        ONE(1, block<word[8], 7>, 0),        ONE(2, block<word[8], 8>, 0),
        ONE(2, block<word, 4>, 0),           ONE(2, block<word, 4>, 1),
        ONE(4, block<word, 4>, 1),           ONE(6, block<unsigned char, 1>, 0),
        ONE(13, block<unsigned char, 1>, 0),
    };
#undef ONE
}

// Nanoseconds to add and look up a sample, in a filter of full size. Random cells stand for the
// rest of the keys, which fill about half of them. Lookups go first, since adding the sample
// overfills the filter, and that would slow a configuration that stops at the first clear bit.
double trial(const configuration &candidate, const workload &work)
{
    key_set hits = work.hits, lookups = work.lookups;
    hits.count = lookups.count = std::min<std::size_t>(hits.count, 1000000);
    std::vector<std::uint8_t> results(hits.count);
    void *self = candidate.calls.create(&work);
    auto cells = candidate.cells(self);
    for (std::size_t at = 0; at + sizeof(word) <= cells.size(); at += sizeof(word)) {
        word bits = scramble(at);
        std::memcpy(&cells[at], &bits, sizeof bits);
    }
    auto best_of_three = [](auto call) {
        double best = INFINITY;
        for (int round = 0; round < 3; round++) {
            double start = nanoseconds();
            call();
            best = std::min(best, nanoseconds() - start);
        }
        return best;
    };
    double lookup =
        best_of_three([&] { candidate.calls.contains(self, &lookups, results.data()); });
    double add = best_of_three([&] { candidate.calls.add(self, &hits); });
    candidate.calls.destroy(self);
    return add + lookup;
}

} // namespace

int main(int argc, char **argv)
{
    static workload work;
    char **names = read_options(argc, argv, 1, "[-b BITS] default|xxh3 [CONFIGURATION]", &work);
    bool xxh3 = names[0] == std::string("xxh3");
    if (!xxh3 && names[0] != std::string("default"))
        errx(2, "%s: the hash is default or xxh3", names[0]);
    auto candidates = work.kind == KEY_INTEGER ? (xxh3 ? configurations<word, xxh3_hash>()
                                                       : configurations<word, boost::hash<word>>())
                                               : (xxh3 ? configurations<evb_key, xxh3_hash>()
                                                       : configurations<evb_key, default_hash>());
    generate_keys(&work);

    const configuration *chosen = nullptr;
    double best = INFINITY;
    for (const configuration &candidate : candidates) {
        if ((names[1] && candidate.name != names[1]) ||
            candidate.bits_for(work) > work.bits_limit * work.count)
            continue;
        double time = names[1] ? 0 : trial(candidate, work);
        if (time < best)
            best = time, chosen = &candidate;
    }
    if (!chosen)
        errx(2, "no such configuration reaches that rate within %g bits per key", work.bits_limit);
    measure(&chosen->calls, &work, chosen->name.c_str());
}
