# An edit here has no effect until an admin signs it: engram policy apply
format: 2

# Whose signatures count, and for which sources. Admins may change this file.
approvers:
  - name: approver@example.com
    key: ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIMLdvYTnFM2WZG0GgX0cJvYpP2ja/vg6+sLwH2hqYO1j
    admin: true
    sources: ["*"]
  - name: autosave-7c1afa86
    key: ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAICZyuyMENbxu+uMpp3GbHYErRGgdn6lJc155cVhUTmx5
    sources: [autosave-team]
    add_only: true
  - name: endorser@example.com
    key: ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIKlD7ByJk0tT/nDtP4KI+fwtbwLyPvu7J7UM8ygm+io3
    sources: ["*"]

# Where memory comes from. On the same key, the higher priority wins.
sources:
  governance:
    folder: governance
    priority: 100
    approvals: 2
    owner: dispatcher
    visibility: team
  source-card:
    priority: 90
    owner: domain-owner
    visibility: team
  procedure-library:
    priority: 70
    owner: developer
    visibility: team
  public-knowledge:
    priority: 60
    owner: researcher
    visibility: public
  project-memory:
    priority: 50
    owner: agent
    visibility: team
  profile-memory:
    priority: 40
    owner: assistant
    visibility: private
  scout-private:
    priority: 40
    owner: scout
    visibility: private
    exclusive: true
  autosave-team:
    priority: 10
    owner: agent
    visibility: team

# What each agent identity reads (visibilities or sources) and proposes to.
# An owner always reads, and proposes to, its own sources.
actors:
  public_reader:
    reads: [public]
  team_member:
    reads: [team, public]
  reviewer:
    reads: [team, public]
    promotes: true
  assistant:
    reads: [private, public]
  agent:
    reads: [team, public, profile-memory]
    proposes: [project-memory, profile-memory]
  dispatcher:
    reads: ["*"]
    proposes: ["*"]
    promotes: true
  domain-owner:
    reads: [team, public]
  developer:
    reads: [team, public]
  researcher:
    reads: [public]
  scout:
    reads: [team, public, profile-memory, project-memory]
    proposes: [project-memory, profile-memory]

# Approval with no prompt: allow, digest (only with --expect) or forbid.
force: allow

autosave:
  enabled: true
  types: [rule, skill, knowledge]
  scopes: [workspace]
  min_confidence: 0.8
  daily_limit: 10
  requested_only: true

upstreams:
  company:
    url: "https://example.com/company/memory.git"
    root: "ee2ab2fc7e730c3c8414efab1ddbaabd403cf1cb39a4c5783a994ed25eeafd20"
    except: [write-services-in-go-df72ab]
