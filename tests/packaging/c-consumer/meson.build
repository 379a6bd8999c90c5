project('consumer', 'c', default_options: ['c_std=c99'])

executable('consumer', 'main.c', dependencies: dependency('weft'))
