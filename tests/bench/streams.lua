-- Streams of C kernels beside threads: two workers, every result reaching one sink in order.
local p3l = require "p3l"
local harness = require "harness"

local seq, farm = p3l.seq, p3l.farm
local peer, timed, ratio = harness.peer, harness.timed, harness.ratio
local scaled = harness.scaled

p3l.load(harness.folder .. "/kernels.so")

local function streaming(count, skeleton, sink, opts)
    return timed(function()
        return p3l.pardo(p3l.startstop(p3l.range(0, count - 1), seq(sink or "check_i64"), skeleton),
            opts)
    end)
end

-- oneTBB item by item is so slow that it gets fewer of them.
local function beside_tbb(stages, count, shapes)
    local few = math.ceil(count / 200)
    local contenders = { ["natural#few"] = peer("tbb", "per-item", few, stages),
                         ["p3l on few#few"] = streaming(few, shapes.p3l) }
    for _, size in ipairs { 2048, 16384, 131072 } do
        contenders["chunked " .. size] = peer("tbb", "chunked", count, stages, size)
    end
    for name, skeleton in pairs(shapes) do
        contenders[name] = streaming(count, skeleton)
    end
    local times = harness.race(contenders)
    times.natural, times.chunked = times.natural * count / few, harness.best(times, "chunked")
    return times, function(seconds) return harness.rate(count, seconds) end
end

local cases = {}

function cases.tiny()
    local times, rate = beside_tbb(1, scaled(5e8), { p3l = farm("tiny", 2) })
    ratio("tiny int64 items", times.p3l, "oneTBB per item", times.natural, 20, rate)
    ratio("tiny int64 items", times.p3l, "oneTBB hand-chunked", times.chunked, 1, rate)
end

function cases.pipe()
    local pipe = p3l.pipe("tiny", "tiny", "tiny", "tiny")
    streaming(scaled(1e8), pipe)()
    local shapes = { p3l = pipe, optimized = p3l.optimize(pipe, p3l.stats()) }
    local times, rate = beside_tbb(4, scaled(2e8), shapes)
    local work = "4-stage pipe of tiny stages"
    ratio(work, times.p3l, "oneTBB per item", times.natural, 12, rate)
    ratio(work, times.p3l, "oneTBB hand-chunked", times.chunked, 0.5, rate)
    work = work .. ", after `optimize`"
    ratio(work, times.optimized, "oneTBB hand-chunked", times.chunked, 1, rate)
end

function cases.mandelbrot()
    local side = scaled(2400, 2)
    local image = { width = side, height = side, iterations = 1000 }
    local function picture(kernel, workers)
        return streaming(image.width * image.height, farm(seq(kernel, image), workers), "check_u8")
    end
    local times = harness.race {
        openmp = peer("openmp", "mandelbrot", image.width, image.iterations),
        two = picture("color_pixel_scalar", 2),
        ten = picture("color_pixel_scalar", 10),
        vector = picture("color_pixel", 2),
    }
    ratio("Mandelbrot per pixel, 2 workers", times.two, "OpenMP by rows", times.openmp, 0.95)
    ratio("Mandelbrot per pixel, 10 workers", times.ten, "OpenMP by rows", times.openmp, 0.95)
    ratio("Mandelbrot, vector kernel", times.vector, "OpenMP by rows, scalar", times.openmp, 3)
end

function cases.grain()
    for _, steps in ipairs { 150, 3000, 300000 } do
        local count = scaled(1.2e9 / steps)
        local contenders = { p3l = streaming(count, farm(seq("spin", { steps = steps }), 2)) }
        for _, work in ipairs { 3e5, 3e6 } do
            local size = math.ceil(work / steps)
            contenders["chunked " .. size] = peer("openmp", "spin", count, steps, size)
        end
        local times = harness.race(contenders)
        local each = 2 * harness.best(times, "chunked") / count
        ratio("C kernel of " .. harness.duration(each), times.p3l, "OpenMP hand-chunked",
            harness.best(times, "chunked"), 0.97)
    end
end

function cases.one_worker()
    local kernel = seq("spin", { steps = 1000 })
    local times = harness.race {
        worker = streaming(scaled(1e6), kernel),
        sequential = streaming(scaled(1e6), kernel, nil, { sequential = true }),
    }
    local overhead = 100 * (times.worker / times.sequential - 1)
    harness.row("one worker", harness.duration(times.worker),
        "sequential mode: " .. harness.duration(times.sequential), ("%+.2f%%"):format(overhead),
        "+0.75%", overhead <= 0.75)
end

function cases.big_items()
    local count = scaled(8192)
    local times = harness.race {
        p3l = streaming(count, farm("big_item", 2), "check_big"),
        mpi = harness.reporting { "mpirun", "--allow-run-as-root", "--oversubscribe",
            "--bind-to", "none", "--mca", "btl", "self,vader", "--mca", "oob_tcp_if_include", "lo",
            "-n", 3, harness.folder .. "/mpi", "big-items", count },
    }
    ratio("1 MiB items", times.p3l, "Open MPI, shared memory", times.mpi, 2,
        function(seconds) return ("%.1f GB/s"):format(count * 2 ^ 20 / seconds / 1e9) end)
end

harness.run("Streams", cases, { "tiny", "pipe", "mandelbrot", "grain", "one_worker", "big_items" })
