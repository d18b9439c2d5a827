// Stands for a module that only a bundler gives meaning to.
