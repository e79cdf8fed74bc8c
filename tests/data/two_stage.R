# Writes two_stage.json from two_stage.csv. Run it in this folder.
library(fixest)
setFixest_notes(FALSE)
rows <- read.csv("two_stage.csv")
formulas <- c(
  "y ~ x | d ~ z", "y ~ 1 | d ~ z + z2", "y ~ 0 + x | d ~ z + z2", "y ~ x + kind | d ~ z + arm",
  "y ~ x | firm | d ~ z", "y ~ x | firm + year | d + d2 ~ z + z2 + z:x", "y ~ x | firm | d ~ arm"
)
errors <- list(model = "iid", HC1 = "hetero", firm = ~firm, region = ~region, both = ~ firm + year)
listed <- function(values) sprintf("[%s]", paste(sprintf("%.15g", values), collapse = ", "))
lines <- c()
for (formula in formulas) for (kind in names(errors)) for (weighted in c(FALSE, TRUE)) {
  model <- feols(
    as.formula(formula), rows, weights = if (weighted) ~w, fixef.tol = 1e-11,
    vcov = if (kind == "both") vcov_cluster(errors$both, vcov_fix = FALSE) else errors[[kind]]
  )
  first <- sapply(model$iv_first_stage, function(stage) {
    stage <- summary(stage, vcov = model$summary_flags$vcov)
    own <- model$iv_inst_names_xpd
    drop(coef(stage)[own] %*% solve(vcov(stage, vcov_fix = FALSE)[own, own], coef(stage)[own])) / length(own)
  })
  lines <- c(lines, sprintf(
    '{"formula": "%s", "errors": "%s", "weighted": %s, "names": ["%s"], "estimate": %s, "std": %s, "p": %s, "first": %s}',
    formula, kind, tolower(weighted), paste(names(coef(model)), collapse = '", "'),
    listed(coef(model)), listed(se(model)), listed(pvalue(model)), listed(first)
  ))
}
method <- sprintf("feols of fixest %s, by two_stage.R", packageVersion("fixest"))
cat(sprintf('{"method": "%s", "fits": [\n%s\n]}\n', method, paste(lines, collapse = ",\n")), file = "two_stage.json")
