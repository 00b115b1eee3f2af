-- Protein folding in the HP lattice model: the fold of a chain that has the most H-H contacts.
local usage = "usage: p3l run protein.lua [CHAIN of H and P [DIMENSIONS, 2 or 3]]"
local model = {
    chain = (arg[1] or "HPHPPHHPHPPHPHHPPHPH"):upper(),
    dimensions = assert(tonumber(arg[2] or 2), usage),
}

-- An irregular tree: it abandons each partial fold that can no longer reach the goal.
local search = fddc {
    atomic = seq("protein_atomic", model),
    solve = seq("protein_solve", model),
    split = seq("protein_split", model),
    join = "protein_join",
}
local aim_lower = seq(function(last) return { moves = "", contacts = 0, goal = last.goal - 1 } end)
local fold = loop(function(best) return best.contacts < best.goal end, aim_lower .. search)

local best = fold { goal = model.dimensions * #model.chain }
print(("%s: %d contacts, moves %s"):format(model.chain, best.contacts, best.moves))
