// A host in C++: prints what the C++ plugin makes of one array.
#include <p3l/p3l.h>

#include <iostream>
#include <vector>

int main()
{
    std::vector<double> samples{2, 3, 1};
    p3l_f64_array item{samples.data(), samples.size()};
    p3l_source source{};
    source.kind = p3l_source::P3L_FROM_ITEMS;
    source.items = {p3l_type_of(P3L_T_F64_ARRAY), &item, 1};

    p3l_error *error = nullptr;
    p3l_skeleton *stage = nullptr;
    p3l_run *run = nullptr;
    p3l_engine *engine = p3l_engine_new(nullptr, &error);
    if (!engine || !p3l_load(engine, "hosts/kernels.cpp", nullptr, &error) ||
        !(stage = p3l_seq(engine, "scaled_extremes", nullptr, &error)) ||
        !(run = p3l_start(engine, stage, &source, nullptr, nullptr, &error))) {
        std::cerr << error->message << '\n';
        return 1;
    }

    p3l_items results;
    if (p3l_pull(run, nullptr, &results, -1) != P3L_READY)
        return 1;
    auto *extremes = static_cast<const double *>(results.data);
    std::cout << p3l_type_name(results.type) << ' ' << extremes[0] << ' ' << extremes[1] << '\n';
    p3l_run_free(run);
    p3l_skeleton_free(stage);
    p3l_engine_free(engine);
}
