# The R side of mgcv.py. Arguments: a file of float64 columns, a formula, the columns' names, the
# names of those that are factors, and the threads. Answers "fit" with "done", and a number with
# that many fitted values.
suppressMessages(library(mgcv))

arguments <- commandArgs(trailingOnly = TRUE)
formula <- as.formula(arguments[2])
columns <- strsplit(arguments[3], " ")[[1]]
factors <- strsplit(arguments[4], " ")[[1]]
threads <- as.integer(arguments[5])

values <- readBin(arguments[1], "double", file.size(arguments[1]) / 8)
data <- as.data.frame(matrix(values, ncol = length(columns), dimnames = list(NULL, columns)))
data[factors] <- lapply(data[factors], factor)

answer <- function(values) {
  cat(values, "\n")
  flush(stdout())
}

answer("ready")
requests <- file("stdin", "r")
while (length(request <- readLines(requests, 1))) {
  if (request == "fit") {
    model <- bam(formula, data = data, discrete = TRUE, nthreads = threads)
    answer("done")
  } else {
    answer(head(fitted(model), as.integer(request)))
  }
}
