local support = require "support"
local p3l = require "p3l"

describe("the N-Queens example", function()
    it("counts the known numbers of solutions", function()
        assert.same({ 1, 0, 0, 2, 10, 4, 40, 92, 352, 724 },
                    p3l.seq("queens"):run(p3l.range(1, 10)))
        assert.equal("12 queens: 14200 solutions\n",
                     support.output(support.p3l { "run", support.root .. "/examples/queens.lua" }))
    end)

    it("counts those of 14 queens", function()
        assert.equal(365596, p3l.seq("queens")(14))
    end)

    it("refuses a board that is too small or too large", function()
        support.failure(function() p3l.seq("queens")(0) end, "from 1 to 27")
        support.failure(function() p3l.seq("queens")(28) end, "from 1 to 27")
    end)
end)

describe("the protein example", function()
    local STEPS = { R = 1, L = -1, U = 100, D = -100, F = 10000, B = -10000 }
    local MOVES = { [2] = { "R", "L", "U", "D" }, [3] = { "R", "L", "U", "D", "F", "B" } }

    local function run(...)
        return support.p3l { "run", support.root .. "/examples/protein.lua", ... }
    end

    -- The most contacts that residues `i` onward can make; `choices(i)` lists the moves to try.
    local function most_contacts(chain, choices, residue_at, site, i)
        if residue_at[site] then
            return -math.huge
        end
        local gain = 0
        for _, step in pairs(STEPS) do
            local j = residue_at[site + step]
            if j and j < i - 1 and chain:sub(i, i) == "H" and chain:sub(j, j) == "H" then
                gain = gain + 1
            end
        end
        if i == #chain then
            return gain
        end
        local best = -math.huge
        residue_at[site] = i
        for _, move in ipairs(choices(i)) do
            local rest = most_contacts(chain, choices, residue_at, site + STEPS[move], i + 1)
            best = math.max(best, rest)
        end
        residue_at[site] = nil
        return gain + best
    end

    -- The contacts that the example claims, once its moves have been seen to make them.
    local function fold(chain, dimensions)
        local report = support.output(run(chain, dimensions))
        local contacts, moves = report:match "(%d+) contacts, moves (%a*)"
        assert.equal(#chain - 1, #moves)
        assert.equal(tonumber(contacts),
                     most_contacts(chain, function(i) return { moves:sub(i, i) } end, {}, 0, 1))
        return tonumber(contacts)
    end

    it("finds as many contacts as exhaustive search", function()
        for dimensions, chains in pairs {
            [2] = { "H", "PPPPP", "HPPH", "HHHHHHHHHH", "HPHPPHHPHH", "HHPPHPPHPPH", "PHPPHHHPHP" },
            [3] = { "HHHHHHHH", "HPHPPHHH", "HPPHPHPH" },
        } do
            for _, chain in ipairs(chains) do
                local best = most_contacts(chain, function() return MOVES[dimensions] end, {}, 0, 1)
                assert.equal(best, fold(chain, dimensions), chain)
            end
        end
    end)

    it("finds the 9 contacts of the standard chain of 20", function()
        assert.equal(9, fold("HPHPPHHPHPPHPHHPPHPH", 2))
    end)

    it("names a residue that is neither H nor P", function()
        local result = run "HPXH"
        assert.equal(1, result.status)
        support.contains(result.stderr, "residue 3")
    end)
end)
