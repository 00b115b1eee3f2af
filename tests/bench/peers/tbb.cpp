// oneTBB pipelines, item by item and chunked by hand. The last filter is one sink, in order.
#include "../work.h"
#include "peer.h"

#include <tbb/global_control.h>
#include <tbb/parallel_for.h>
#include <tbb/parallel_pipeline.h>

#include <algorithm>
#include <vector>

namespace
{

using tbb::filter_mode;
using tbb::make_filter;

constexpr size_t tokens = size_t{4} * PEER_WORKERS;

template <typename Item, typename Source, typename Stage, typename Sink>
void pipeline(int64_t stages, Source source, Stage stage, Sink sink)
{
    tbb::parallel_for(0, 1000, [](int) {});
    auto chain = make_filter<void, Item>(filter_mode::serial_in_order, source);
    for (int64_t i = 0; i < stages; i++)
        chain =
            chain & make_filter<Item, Item>(
                        stages == 1 ? filter_mode::parallel : filter_mode::serial_in_order, stage);
    peer_start();
    tbb::parallel_pipeline(tokens,
                           chain & make_filter<Item, void>(filter_mode::serial_in_order, sink));
}

// numbers: items, stages
int64_t per_item(const int64_t *numbers)
{
    int64_t next = 0;
    work_check check{};
    pipeline<int64_t>(
        numbers[1],
        [&](tbb::flow_control &flow) {
            if (next == numbers[0])
                flow.stop();
            return next++;
        },
        [](int64_t x) { return work_tiny(x); }, [&](int64_t y) { work_take(&check, y); });
    return work_checksum(&check);
}

struct chunk {
    std::vector<int64_t> items;
    int64_t first, count;
    bool filled;
};

// numbers: items, stages, items a chunk
int64_t chunked(const int64_t *numbers)
{
    int64_t next = 0, made = 0, size = numbers[2];
    work_check check{};
    std::vector<chunk> chunks(tokens, chunk{std::vector<int64_t>(size), 0, 0, false});
    pipeline<chunk *>(
        numbers[1],
        [&](tbb::flow_control &flow) -> chunk * {
            if (next == numbers[0]) {
                flow.stop();
                return nullptr;
            }
            chunk *taken = &chunks[made++ % tokens];
            taken->first = next;
            taken->count = std::min(size, numbers[0] - next);
            taken->filled = false;
            next += taken->count;
            return taken;
        },
        [](chunk *work) {
            int64_t *items = work->items.data(), first = work->first, count = work->count;
            if (work->filled)
                for (int64_t i = 0; i < count; i++)
                    items[i] = work_tiny(items[i]);
            else
                for (int64_t i = 0; i < count; i++)
                    items[i] = work_tiny(first + i);
            work->filled = true;
            return work;
        },
        [&](chunk *work) {
            work_check local = check;
            for (int64_t i = 0, count = work->count; i < count; i++)
                work_take(&local, work->items[i]);
            check = local;
        });
    return work_checksum(&check);
}

} // namespace

int main(int argc, char **argv) // NOLINT(bugprone-exception-escape)
{
    tbb::global_control threads(tbb::global_control::max_allowed_parallelism, PEER_WORKERS);
    const peer_case cases[] = {{"per-item", per_item}, {"chunked", chunked}};
    return peer_main(argc, argv, cases, sizeof cases / sizeof *cases);
}
