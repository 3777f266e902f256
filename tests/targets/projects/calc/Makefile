CXX = g++
CXXFLAGS = -Wall -Werror -fPIC

libcalc.so: calc.o
	$(CXX) -shared -Wl,--no-undefined -o $@ calc.o
