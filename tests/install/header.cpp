// The installed header compiles as C++, and its functions link with C linkage.
#include <everbloom.h>

int main()
{
    evb_options options = EVB_INIT(evb_options);
    options.capacity = 100;
    evb_filter *filter = nullptr;
    bool works = evb_create(nullptr, &options, &filter) == 0 && evb_add(filter, "key", 3) == 1 &&
                 evb_contains(filter, "key", 3) == 1 && evb_contains(filter, "other", 5) == 0;
    return evb_close(filter) == 0 && works ? 0 : 1;
}
