local support = require "support"
local p3l = require "p3l"

local function example(name, arguments, options)
    local words = { "run", ("%s/examples/%s.lua"):format(support.root, name) }
    for _, word in ipairs(arguments) do
        words[#words + 1] = word
    end
    return support.p3l(words, options)
end

local function file_of(text)
    return support.write(support.scratch() .. "/my text.txt", text)
end

-- Lines of words from a skewed vocabulary, and how often each word occurs.
local function prose(word_count)
    local pieces, counts, x = {}, {}, 1
    for i = 1, word_count do
        x = x * 48271 % 2147483647
        local word = ("w%d"):format(math.floor(3000 ^ (x / 2147483647)))
        counts[word] = (counts[word] or 0) + 1
        pieces[i] = word .. (i % 11 == 0 and ".\n" or " ")
    end
    return table.concat(pieces), counts
end

describe("the wordcount example", function()
    local function counts_in(text)
        local report = support.output(example("wordcount", { file_of(text), 100000 }))
        local counts = {}
        for count, word in report:gmatch "\n *(%d+) (%S+)" do
            counts[word] = tonumber(count)
        end
        return counts, report
    end

    it("agrees with a count in Lua over several blocks", function()
        local text, expected = prose(20000)
        local copies = math.ceil(9e6 / #text)
        for word, count in pairs(expected) do
            expected[word] = count * copies
        end
        local counts, report = counts_in(text:rep(copies))
        assert.same(expected, counts)
        assert.equal(20000 * copies, tonumber(report:match "^(%d+) words"))
    end)

    it("merges tallies whose words differ", function()
        local text, expected = prose(2000)
        local tally = (p3l.farm("count_words") .. p3l.reduce("merge_tallies"))
            :run(support.lines(text))[1]
        local counts = {}
        for i, word in ipairs(support.lines(tally.words)) do
            counts[word] = tally.counts[i]
        end
        assert.same(expected, counts)
        assert.equal(#support.lines(tally.words), #tally.counts)
    end)

    it("lists the commonest first, and ties in order of spelling", function()
        local result = example("wordcount", { "-", 3 }, { stdin = "b c a d C b c a" })
        assert.equal("8 words, 4 different\n         3 c\n         2 a\n         2 b\n",
                     support.output(result))
    end)

    it("keeps accents and apostrophes inside words, and other punctuation out", function()
        assert.same({
            ["été"] = 2, ["naïve"] = 1, ["don't"] = 2, ["cafe\204\129s"] = 1, ["мир"] = 2,
            dogs = 2, ["42"] = 1,
        }, (counts_in "Été, «été»—naïve… don't DON’T cafe\204\129s МИР мир 'dogs' dogs''42"))
    end)

    it("reads a file with a byte order mark, CRLF and no last newline", function()
        assert.same({ one = 2, two = 1 }, (counts_in "\239\187\191one\r\n\r\ntwo\r\none"))
    end)

    it("finds no words in an empty file", function()
        assert.equal("0 words, 0 different\n", select(2, counts_in ""))
    end)

    it("says when a file is not UTF-8", function()
        for _, text in ipairs { "caf\233 au lait\n", "\255\254h\0i\0", "h\0i\0", "cut \195" } do
            local result = example("wordcount", { file_of(text) })
            assert.equal(1, result.status)
            support.contains(result.stderr, "not UTF-8")
        end
    end)

    it("reads the licence by default", function()
        assert.equal(support.output(example("wordcount", { support.root .. "/LICENSE" })),
                     support.output(example("wordcount", {})))
    end)
end)

describe("the pgzip example", function()
    local function gunzip(path)
        return support.output(support.run { "gzip", "-dc", path })
    end

    it("writes what gzip restores, from an empty file up to several blocks", function()
        for _, text in ipairs { "", "\0", (prose(400000)) } do
            local path = file_of(text)
            support.output(example("pgzip", { path }))
            assert.is_true(text == gunzip(path .. ".gz"))
            assert.is_true(#support.read(path .. ".gz") < #text / 2 + 30)
        end
    end)

    it("works as a filter", function()
        local packed = support.output(example("pgzip", { "-" }, { stdin = "through a pipe" }))
        assert.equal("through a pipe", gunzip(file_of(packed)))
    end)

    it("replaces a file only when it is named", function()
        local path = file_of "new"
        support.write(path .. ".gz", "old")
        support.contains(example("pgzip", { path }).stderr, "exists")
        assert.equal("old", support.read(path .. ".gz"))
        support.output(example("pgzip", { path, path .. ".gz" }))
        assert.equal("new", gunzip(path .. ".gz"))
    end)

    it("writes nothing for a missing file or a wrong level", function()
        for cause, arguments in pairs {
            ["absent.txt"] = { "absent.txt" },
            ["level must be from 0 to 9"] = { file_of "text", "out.gz", 10 },
        } do
            local result = example("pgzip", arguments)
            assert.equal(1, result.status)
            support.contains(result.stderr, cause)
            assert.same({}, support.list(result.cwd))
        end
    end)
end)
