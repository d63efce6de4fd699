# Times cv.glmnet on the files of a directory, and prints its seconds and its test log loss.
suppressMessages({library(Matrix); library(glmnet)})
directory <- commandArgs(trailingOnly = TRUE)[1]

read_rows <- function(name) {
  X <- as(readMM(file.path(directory, paste0(name, ".mtx"))), "CsparseMatrix")
  if (nnzero(X) > 0.3 * prod(dim(X))) as.matrix(X) else X
}
X <- read_rows("X")
y <- scan(file.path(directory, "y"), quiet = TRUE)
set.seed(0)
timing <- system.time(fit <- cv.glmnet(X, y, family = "binomial", nfolds = 5, standardize = FALSE))

scores <- predict(fit, read_rows("X_test"), s = "lambda.min")
signs <- 2 * scan(file.path(directory, "y_test"), quiet = TRUE) - 1
cat(timing[["elapsed"]], mean(log1p(exp(-signs * scores))))
