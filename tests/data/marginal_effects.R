# Writes marginal_effects.csv and marginal_effects.json. Run it in this folder.
library(marginaleffects)
library(splines)
set.seed(1)
n <- 300
d <- data.frame(x = round(runif(n, 1, 9), 3), z = round(rnorm(n), 3), w = round(runif(n, 0.5, 2), 2),
                g = sample(c("a", "b", "c"), n, TRUE))
d$won <- rbinom(n, 1, plogis(log(d$x) - 1 + d$z * (0.3 + 0.1 * d$x) + (d$g == "b")))
d$y <- round(sin(d$x) * (1 + d$z / 3) + (d$g == "b") + rnorm(n, sd = 0.4), 3)
d$count <- rpois(n, d$w * exp(0.3 * d$x - 0.03 * d$x^2 + 0.2 * d$z))
write.csv(d, "marginal_effects.csv", row.names = FALSE, quote = FALSE)

exact <- glm.control(epsilon = 1e-14)
curve <- function(x) bs(x, knots = c(2, 4, 6, 8), Boundary.knots = c(0, 10))
models <- list(
  logit = glm(won ~ log(x) + z + x:z + g, binomial, d, control = exact),
  spline = lm(y ~ curve(x) + x:z + z + g, d),
  poisson = glm(count ~ x + I(x^2) + z + g + offset(log(w)), poisson, d, control = exact)
)
figures <- function(found) c(found$estimate, found$std.error)
results <- lapply(models, function(m) {
  # The step in the coefficients. A linear model's is exact at any length, and a long one rounds less.
  steps <- list("fdcenter", eps = if (inherits(m, "glm")) 1e-5 else 0.1)
  slope <- function(...) figures(avg_slopes(m, newdata = d, eps = 1e-4, numderiv = steps, ...))
  change <- function(...) figures(avg_comparisons(m, variables = list(...), newdata = d, numderiv = steps))
  list(
    x = slope(variables = "x"),
    z = slope(variables = "z"),
    x_weighted = slope(variables = "x", wts = "w"),
    x_clustered = slope(variables = "x", vcov = sandwich::vcovCL(m, seq_len(n) %% 30, type = "HC1")),
    b_less_a = change(g = c("a", "b")),
    x_6_less_3 = change(x = c(3, 6))
  )
})
results$method <- paste("marginal_effects.R, with marginaleffects", packageVersion("marginaleffects"))
jsonlite::write_json(results, "marginal_effects.json", digits = 12, auto_unbox = TRUE, pretty = TRUE)
