//go:build unix

package servers

import (
	"context"
	"os"
)

// Compile compiles a source file into dir, and fails on any warning about it.
// It returns the runtime with those classes added.
func (r JavaRuntime) Compile(ctx context.Context, source, dir string) (JavaRuntime, error) {
	// The warnings that are left out are about the libraries' jars.
	cmd := r.Command(ctx, "com.sun.tools.javac.Main", "-Xlint:all,-path,-classfile", "-Werror", "-proc:none", "-d", dir, source)
	r.classpath += string(os.PathListSeparator) + dir
	return r, runTool(cmd)
}
