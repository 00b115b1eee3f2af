local support = require "support"
local p3l = require "p3l"

describe("the basic kernels", function()
    it("map, filter and sum integers", function()
        local steps = p3l.pipe("identity", "increment", p3l.filter("is_even"), "square")
        assert.same({ 4, 0, 4, 16 }, steps:run(p3l.range(-3, 4)))
        assert.same({ 24 }, (steps .. p3l.reduce("add_i64")):run(p3l.range(-3, 4)))
    end)

    it("find the primes", function()
        local primes = p3l.filter("is_prime")
        assert.same({ 2, 3, 5, 7, 11, 13, 17, 19, 23 }, primes:run(p3l.range(-3, 27)))
        assert.equal(1229, #primes:run(p3l.range(1, 10000)))
    end)

    it("map, scan and sum floats", function()
        local scale = p3l.seq("scale", { factor = 0.5, offset = 1 })
        local steps = p3l.pipe("to_f64", "square_root", scale)
        assert.same({ 1.5, 3.5, 6 }, (steps .. p3l.scan("running_sum", 0)):run { 1, 4, 9 })
        assert.same({ 6 }, (steps .. p3l.reduce("add")):run { 1, 4, 9 })
        assert.equal(2.5, p3l.seq("scale")(2.5))
        support.failure(function() p3l.seq("square_root")(-1) end, "-1 has no square root")
    end)

    it("concatenate arrays", function()
        local parts = { p3l.array("f64", { 1, 2 }), p3l.array("f64", 0), p3l.array("f64", { 3 }) }
        assert.equal(p3l.array("f64", { 1, 2, 3 }):bytes(), p3l.seq("concatenate")(parts):bytes())
    end)
end)
