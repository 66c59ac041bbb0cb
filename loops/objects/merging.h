// Which basins of a distance map make one object; see gpuseg/method/splitting.py.
#pragma once
#include <numeric>
#include <tuple>

#include "../portable.h"

struct Basin {
    i64 area, peak;
};

// A pass between two basins, of which `one` has the lower number.
struct Saddle {
    int one, other;
    i64 height;

    bool is_above(const Saddle &rival) const {
        return std::tie(height, one, other) > std::tie(rival.height, rival.one, rival.other);
    }
};

// Returns each basin's object, numbered from 0 in the basins' order. In rounds, each region may
// join the one across its highest saddle: first those that rise above it by no more than `dip`,
// and then those whose area is under `least`.
inline std::vector<int> merged(std::vector<Basin> regions, std::vector<Saddle> saddles, double dip,
                               double least) {
    const int count = regions.size();
    std::vector<int> links(count);
    std::iota(links.begin(), links.end(), 0);
    auto root_of = [&](int at) {
        while (links[at] != at) at = links[at] = links[links[at]];
        return at;
    };
    std::vector<const Saddle *> highest(count), joining;
    auto join_where = [&](auto joins) {
        std::fill(highest.begin(), highest.end(), nullptr);
        for (const Saddle &saddle : saddles)
            for (const int end : {root_of(saddle.one), root_of(saddle.other)})
                if (!highest[end] || saddle.is_above(*highest[end])) highest[end] = &saddle;
        joining.clear();
        for (int at = 0; at < count; ++at)
            if (highest[at] && joins(regions[at], *highest[at])) joining.push_back(highest[at]);
        for (const Saddle *saddle : joining) {
            const auto [first, last] = std::minmax({root_of(saddle->one), root_of(saddle->other)});
            if (first == last) continue;
            links[last] = first, regions[first].area += regions[last].area;
            regions[first].peak = max(regions[first].peak, regions[last].peak);
        }
        auto is_inner = [&](Saddle own) { return root_of(own.one) == root_of(own.other); };
        saddles.erase(std::remove_if(saddles.begin(), saddles.end(), is_inner), saddles.end());
        return !joining.empty();
    };
    while (join_where([=](Basin own, Saddle pass) { return own.peak - pass.height <= dip; })) {
    }
    while (join_where([=](Basin own, Saddle) { return own.area < least; })) {
    }
    for (int at = 0, objects = 0; at < count; ++at)
        links[at] = links[at] == at ? objects++ : links[links[at]];
    return links;
}
