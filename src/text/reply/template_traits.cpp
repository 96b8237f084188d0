#include "text/reply/template_traits.h"
