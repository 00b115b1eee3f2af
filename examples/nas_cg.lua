-- The NAS CG benchmark: an eigenvalue of a sparse matrix, by the inverse power method.
local classes = {
    S = { steps = 15, problem = { order = 1400, nonzeros = 7, shift = 10 } },
    W = { steps = 15, problem = { order = 7000, nonzeros = 8, shift = 12 } },
    A = { steps = 15, problem = { order = 14000, nonzeros = 11, shift = 20 } },
    B = { steps = 75, problem = { order = 75000, nonzeros = 13, shift = 60 } },
}
local name = arg[1] or "S"
local class = assert(classes[name], "usage: p3l run nas_cg.lua [S|W|A|B]")

-- Shared, the matrix reaches each host once however often it is used.
local matrix = seq("cg_make_matrix")(class.problem)
for _, field in ipairs { "row_start", "columns", "values" } do
    matrix[field] = p3l.share(matrix[field])
end

local cg = loop(function(state) return state.steps < class.steps end, seq("cg_step", matrix))

local ones = p3l.array("f64", class.problem.order)
for i = 1, #ones do
    ones[i] = 1
end
local result = cg { x = ones, steps = 0, zeta = 0, residual = 0 }
print(("CG class %s: zeta %.13f, residual %.2e"):format(name, result.zeta, result.residual))
