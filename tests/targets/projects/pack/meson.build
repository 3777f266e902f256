project('pack', 'c')
library('pack', 'src/pack.c', install: true)
install_headers('src/pack.h')
