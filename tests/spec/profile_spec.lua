local support = require "support"
local json = require "dkjson"
local contains, output = support.contains, support.output

local HOSTILE = [[<script>"&\]]

local function report(option, code)
    local result = support.p3l { "run", option, "out", "-e", code }
    return support.read(result.cwd .. "/out"), result
end

local PROGRAM = ([[
    local slow = load("return function(x) p3l.sleep(0.005) return x end", %q)()
    print(#pipe(function(x) return x end, farm(slow, 2)):run(p3l.range(1, 40)))
]]):format("=" .. HOSTILE)

describe("--profile", function()
    it("writes one well-formed page that needs no other file", function()
        local page, result = report("--profile", PROGRAM)
        assert.equal("40\n", output(result))
        output(support.run({ "xmllint", "--noout", "-" }, { stdin = page }))
        contains(
            page,
            "Process graph",
            "2 workers",
            ":1 #2<",
            'class="work"',
            "items a second",
            "consumed",
            'class="verdict"'
        )
        for _, outside in ipairs { "src=", "href=", "url%(", "@import" } do
            assert.is_nil(page:find(outside))
        end
    end)

    it("keeps users' text as text", function()
        local page = report("--profile", PROGRAM)
        contains(page, "&lt;script&gt;&quot;&amp;\\")
        assert.is_nil(page:find "<script")
    end)

    it("stays small however many batches and runs there are", function()
        local page = report(
            "--profile",
            [[
            local s = farm(function(x) return x end, 2, { batch = 1 })
            s:run(p3l.range(1, 10000))
            for i = 1, 20 do s(i) end
        ]]
        )
        contains(page, "10000 items", "The longest 4 of 21 runs")
        assert.is_true(#page < 100000, #page)
    end)

    it("is written after a failure, an exit, or no run at all", function()
        contains(report("--profile", PROGRAM .. "error 'late'"), "40 items")
        contains(report("--profile", PROGRAM .. "os.exit(0)"), "40 items")
        contains(report("--profile", "seq(tostring):run {}"), "0 items")
        contains(report("--profile", "return"), "no runs")
    end)

    it("refuses a path that it cannot write before the program starts", function()
        local result = support.p3l { "run", "--profile", "absent/p.html", "-e", "print 'ran'" }
        assert.same({ 1, "" }, { result.status, result.stdout })
        contains(result.stderr, "cannot write the profile", "absent/p.html")
    end)
end)

describe("--trace", function()
    it("writes trace events that account for every item, with a thread for each worker", function()
        local events = assert(json.decode((report("--trace", PROGRAM)))).traceEvents
        local threads, items, free_at = {}, {}, {}
        for _, event in ipairs(events) do
            if event.name == "thread_name" then
                threads[event.tid] = event.args.name
            elseif event.ph == "X" then
                contains(threads[event.tid], event.name)
                assert.is_true(event.dur >= 0 and event.ts >= (free_at[event.tid] or 0))
                free_at[event.tid] = event.ts + event.dur
                items[event.name] = (items[event.name] or 0) + event.args.items
            end
        end
        assert.same({ ["(command line):2"] = 40, [HOSTILE .. ":1"] = 40 }, items)
        assert.equal(3, #threads)
    end)
end)

describe("names that are not UTF-8", function()
    local code = [[
        local slow = load("return function(x) p3l.sleep(0.005) return x end", "=caf\233 é\27")()
        for _ in p3l.observe("\237\160\128 🙂", farm(slow, 2):stream(p3l.range(1, 20))) do end
        io.write(seq(slow):graph "dot", tostring(p3l.stats()))
    ]]

    for _, option in ipairs { "--profile", "--trace" } do
        it("are mended in graphs, verdicts and " .. option, function()
            local file, result = report(option, code)
            contains(file, "caf\239\191\189 é :1", "\239\191\189 🙂")
            local all = file .. output(result)
            output(support.run({ "iconv", "-f", "UTF-8", "-t", "UTF-16" }, { stdin = all }))
            assert.is_nil(all:find "\27")
        end)
    end
end)
