PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
SBINDIR ?= $(PREFIX)/sbin
MANDIR ?= $(PREFIX)/share/man
DOCDIR ?= $(PREFIX)/share/doc/profd
COMPLETIONDIR ?= $(PREFIX)/share/bash-completion/completions
UNITDIR ?= $(PREFIX)/lib/systemd/system
SYSUSERSDIR ?= $(PREFIX)/lib/sysusers.d

# profd reads /etc/profd whatever the prefix. Without root, only a staging directory gets a copy.
CONFDIR := $(DESTDIR)/etc/profd
CONFIGS := profd.conf push.conf
UNITS := profd.service profd-push.service profd-push.timer
UNIT_FILES = $(foreach unit,$(UNITS),"$(DESTDIR)$(UNITDIR)/$(unit)")
IS_ROOT = [ "$$(id -u)" = 0 ]
SYSTEMD_RUNS = [ -z "$(DESTDIR)" ] && $(IS_ROOT) && [ -d /run/systemd/system ]
UNIT_IS_FOUND = systemd-analyze unit-paths | grep -qxF "$(UNITDIR)"

.PHONY: install uninstall

install: all
	install -D -m 755 $(BUILD)/profd "$(DESTDIR)$(SBINDIR)/profd"
	install -D -m 755 $(BUILD)/profctl "$(DESTDIR)$(BINDIR)/profctl"
	install -D -m 755 $(BUILD)/profctl-push "$(DESTDIR)$(BINDIR)/profctl-push"
	install -D -m 644 docs/alerts.yml "$(DESTDIR)$(DOCDIR)/alerts.yml"
	install -D -m 644 docs/profd.8 "$(DESTDIR)$(MANDIR)/man8/profd.8"
	install -D -m 644 docs/profctl.1 "$(DESTDIR)$(MANDIR)/man1/profctl.1"
	ln -sf profctl.1 "$(DESTDIR)$(MANDIR)/man1/profctl-push.1"
	install -D -m 644 packaging/completion.bash "$(DESTDIR)$(COMPLETIONDIR)/profctl"
	ln -sf profctl "$(DESTDIR)$(COMPLETIONDIR)/profd"
	install -D -m 644 systemd/profd.sysusers "$(DESTDIR)$(SYSUSERSDIR)/profd.conf"
	set -e; for unit in $(UNITS); do \
		sed 's|@SBINDIR@|$(SBINDIR)|; s|@BINDIR@|$(BINDIR)|' systemd/$$unit | \
			install -D -m 644 /dev/stdin "$(DESTDIR)$(UNITDIR)/$$unit"; \
	done
	@set -e; for file in $(CONFIGS); do \
		if [ -e "$(CONFDIR)/$$file" ] || [ -L "$(CONFDIR)/$$file" ]; then \
			echo "Keeping $(CONFDIR)/$$file"; \
		elif [ -n "$(DESTDIR)" ] || $(IS_ROOT); then \
			install -d "$(CONFDIR)/conf.d"; install -m 644 systemd/$$file "$(CONFDIR)"; \
		fi; \
	done
	@if $(SYSTEMD_RUNS); then set -e; \
		systemd-sysusers "$(SYSUSERSDIR)/profd.conf"; \
		$(UNIT_IS_FOUND) || systemctl link $(UNIT_FILES); \
		systemctl daemon-reload; \
		echo "Start it with: systemctl enable --now profd"; \
	fi

# The rotated files, the group and an edited configuration stay.
uninstall:
	@if $(SYSTEMD_RUNS) && [ -e "$(UNITDIR)/profd.service" ]; then \
		systemctl stop $(UNITS) && systemctl disable --no-reload $(UNITS); \
	fi
	rm -f "$(DESTDIR)$(SBINDIR)/profd" "$(DESTDIR)$(BINDIR)/profctl" \
		"$(DESTDIR)$(MANDIR)/man8/profd.8" "$(DESTDIR)$(MANDIR)/man1/profctl.1" \
		"$(DESTDIR)$(COMPLETIONDIR)/profctl" "$(DESTDIR)$(COMPLETIONDIR)/profd" \
		"$(DESTDIR)$(SYSUSERSDIR)/profd.conf" $(UNIT_FILES) \
		"$(DESTDIR)$(BINDIR)/profctl-push" "$(DESTDIR)$(MANDIR)/man1/profctl-push.1" \
		"$(DESTDIR)$(DOCDIR)/alerts.yml"
	@for file in $(CONFIGS); do \
		if [ -w "$(CONFDIR)" ] && cmp -s systemd/$$file "$(CONFDIR)/$$file"; then \
			rm "$(CONFDIR)/$$file"; \
			find "$(CONFDIR)" -type d -empty -delete; \
		fi; \
	done
	@if $(SYSTEMD_RUNS); then systemctl daemon-reload; fi
