package sim

import (
	"context"
	"io/fs"
	"path"
	"strings"
	"testing/fstest"
)

type files struct{ n *Node }

func (f files) Open(name string) (fs.File, error) {
	f.n.awaitFile(name)
	f.n.mu.Lock()
	defer f.n.mu.Unlock()
	if file := f.n.files[name]; file != nil && file.Mode.IsRegular() && file.Sys != nil {
		return &openLog{f.n, path.Base(name), file}, nil
	}
	return f.n.files.Open(name)
}

// awaitFile takes as long as a slow file does, or until its time is changed.
func (n *Node) awaitFile(name string) {
	n.mu.Lock()
	takes := n.slow[name]
	ctx := n.ctx
	if takes > 0 {
		n.later(takes, func() {})
	}
	n.mu.Unlock()
	if takes > 0 {
		due := n.Clock.Now().Add(takes)
		n.await(ctx, func() bool { return n.slow[name] != takes || n.Clock.Now() >= due })
	}
}

func (n *Node) link(name, target string) {
	n.files[name] = &fstest.MapFile{Mode: fs.ModeSymlink, Data: []byte(target)}
}

// write replaces a file, so that one which is open stays as it was.
func (n *Node) write(name, content string) {
	n.unlink(strings.TrimPrefix(name, "/"))
	n.files[strings.TrimPrefix(name, "/")] = &fstest.MapFile{Data: []byte(content), ModTime: n.Clock.Wall()}
}

func (n *Node) content(name string) string {
	if file := n.files[strings.TrimPrefix(name, "/")]; file != nil {
		return string(file.Data)
	}
	return ""
}

func (n *Node) remove(name string) {
	for file := range n.files {
		if strings.HasPrefix(file+"/", path.Clean(strings.TrimPrefix(name, "/"))+"/") {
			n.unlink(file)
		}
	}
}

func (n *Node) followFile(ctx context.Context, name string, changed func()) {
	type version struct {
		file *fstest.MapFile
		size int
	}
	follow(ctx, n, func() version {
		if file := n.files[strings.TrimPrefix(name, "/")]; file != nil {
			return version{file, len(file.Data)}
		}
		return version{}
	}, func(version) { changed() })
}

// ReadLink and Lstat make files an fs.ReadLinkFS.
func (f files) ReadLink(name string) (string, error) {
	f.n.mu.Lock()
	defer f.n.mu.Unlock()
	if target, known := f.n.devicePath(name); known {
		return target, nil
	}
	return f.n.files.ReadLink(name)
}

func (f files) Lstat(name string) (fs.FileInfo, error) {
	f.n.mu.Lock()
	defer f.n.mu.Unlock()
	return f.n.files.Lstat(name)
}
