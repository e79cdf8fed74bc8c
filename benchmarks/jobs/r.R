# The R side of r.py. Arguments: a package, and a file for each column of `data`, named NAME.TYPE.
# Answers each line of code with a line of the numbers that it returns.
arguments <- commandArgs(trailingOnly = TRUE)
suppressMessages(library(arguments[1], character.only = TRUE))

read_column <- function(path) {
  switch(tools::file_ext(path),
    text = readLines(path),
    integer = readBin(path, "integer", file.size(path) / 4),
    double = readBin(path, "double", file.size(path) / 8)
  )
}

answer <- function(values) {
  cat(sprintf("%.17g", as.numeric(values)), "\n")
  flush(stdout())
}

paths <- arguments[-1]
data <- list2DF(setNames(lapply(paths, read_column), tools::file_path_sans_ext(basename(paths))))

requests <- file("stdin", "r")
while (length(request <- readLines(requests, 1))) {
  answer(eval(parse(text = request)))
}
