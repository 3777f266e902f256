; The example of Algorithm 2. Regions begin at A (the entry), B and C.
declare void @work()

define void @example(i1 %a, i1 %c, i1 %f) noinline optnone {
A:
  br i1 %a, label %B, label %C
B:
  call void @work()
  br label %M
C:
  br i1 %c, label %D, label %E
D:
  br label %F
E:
  br label %F
F:
  br i1 %f, label %G, label %H
G:
  br label %H
H:
  br label %M
M:
  ret void
}
