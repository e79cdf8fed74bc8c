# The R side of mgcv.py. Arguments: a file of float64 columns with the target last, its rows and
# feature columns, each spline's size, and the threads. Answers "fit" with "done", and a number
# with that many fitted values.
suppressMessages(library(mgcv))

arguments <- commandArgs(trailingOnly = TRUE)
rows <- as.integer(arguments[2])
columns <- as.integer(arguments[3])
size <- as.integer(arguments[4])
threads <- as.integer(arguments[5])

data <- as.data.frame(matrix(readBin(arguments[1], "double", rows * (columns + 1)), rows))
terms <- sprintf("s(%s, bs = 'ps', k = %d)", head(names(data), -1), size)
formula <- reformulate(terms, tail(names(data), 1))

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
