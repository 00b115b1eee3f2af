-- Two of the examples as whole commands, on generated text.
local p3l = require "p3l"
local harness = require "harness"

local VOCABULARY, BLOCK_WORDS = 50000, 1200000

-- About 8 MB of made-up words, whose frequencies fall with their rank as those of a language do.
local function prose()
    math.randomseed(1)
    local vocabulary, words = {}, {}
    for rank = 1, VOCABULARY do
        local letters = {}
        for i = 1, 1 + math.floor(math.log(rank) / 2) + math.random(3) do
            local at = 1 + math.floor(26 * math.random() ^ 2)
            letters[i] = ("etaoinshrdlcumwfgypbvkjxqz"):sub(at, at)
        end
        vocabulary[rank] = table.concat(letters)
    end
    for i = 1, BLOCK_WORDS do
        local word = vocabulary[math.floor(VOCABULARY ^ math.random())]
        words[i] = word .. (i % 12 == 0 and ".\n" or " ")
    end
    return table.concat(words)
end

-- The path of a file of whole blocks of prose that has at least this size, and their number.
local function text_file(bytes)
    local block = prose()
    local blocks = math.ceil(bytes / #block)
    return harness.scratch_file("text", function(file)
        for _ = 1, blocks do
            assert(file:write(block))
        end
    end), blocks
end

-- `check` turns what the command printed into a checksum, after the clock has stopped.
local function command(line, check)
    return function()
        local start = p3l.clock()
        local text = harness.output_of(line)
        return p3l.clock() - start, check(text)
    end
end

local function example(...)
    return harness.shell(harness.concat(harness.command_of("lua5.4"), { ... }))
end

local cases = {}

function cases.pgzip()
    local input, output = text_file(harness.scaled(32e6)), harness.scratch_file("text.gz")
    local sizes = {}
    local function compressing(name, line)
        return command(line, function()
            local from, to = harness.quote(input), harness.quote(output)
            harness.output_of(("pigz -dc %s | cmp - %s"):format(to, from))
            sizes[name] = tonumber(harness.output_of("wc -c < " .. to))
            return os.remove(output)
        end)
    end
    local function pigz(block)
        local line = harness.shell { "pigz", "-6", "-p", 2, "-b", block, "-c", input }
        return compressing(block, line .. " > " .. harness.quote(output))
    end
    local times = harness.race {
        p3l = compressing("p3l", example("examples/pgzip.lua", input, output)),
        ["pigz as it comes"] = pigz(128),
        ["pigz with larger blocks"] = pigz(1024),
    }
    local work = ("`pgzip.lua` (output %+.1f%%)"):format(100 * (sizes.p3l / sizes[128] - 1))
    harness.ratio(work, times.p3l, "pigz, best block size", harness.best(times, "pigz"), 0.95)
end

function cases.wordcount()
    local input, blocks = text_file(harness.scaled(1e9))
    local function check(text)
        assert(tonumber(text:match("^(%d+) words")) == blocks * BLOCK_WORDS, text)
        return text
    end
    local times = harness.race {
        p3l = command(example("examples/wordcount.lua", input), check),
        sequential = command(example("--sequential", "examples/wordcount.lua", input), check),
    }
    harness.ratio("`wordcount.lua` on 1 GB", times.p3l, "sequential mode", times.sequential, 1.8)
end

harness.run("Whole programs", cases, { "pgzip", "wordcount" })
